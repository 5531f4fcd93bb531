// Lets package managers work in a sandbox: they write under the child's $TMPDIR, and read what the user's caches hold.

import { existsSync, mkdirSync, readdirSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { Scope } from '../../runtime/contract/sandbox.ts'
import { homeOf, isWithin, withAncestors } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { domainsOf } from '../domains.ts'
import type { Policy } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'
import { mirror, type Treatment } from './mirror.ts'
import type { Place } from './place.ts'
import { pnpmVariables } from './pnpm.ts'
import { smallText } from './small-text.ts'

type Variables = Record<string, string>

/** Caches that cannot be used read-only: [the variable, the usual folder]. The child starts with empty ones. */
function plainCaches(env: Place['env']): [string, string][] {
  const home = homeOf(env)
  const xdg = env.XDG_CACHE_HOME || join(home, '.cache')
  const system = process.platform === 'darwin' ? join(home, 'Library/Caches') : xdg
  return [
    ['npm_config_cache', join(home, '.npm')],
    ['BUN_INSTALL_CACHE_DIR', join(home, '.bun/install/cache')],
    ['PIP_CACHE_DIR', join(system, 'pip')],
    ['UV_CACHE_DIR', join(xdg, 'uv')],
    ['GOCACHE', join(system, 'go-build')],
  ]
}

/** For a sandbox that keeps nothing in `temporary` from one command to the next. */
export function emptyCacheVariables(env: Place['env'], temporary: string): Variables {
  return Object.fromEntries(plainCaches(env).map(([name]) => [name, join(temporary, 'caches', name.toLowerCase())]))
}

/** A cache that the child may write, as through `writableRoots`, is left in place. */
export function cacheVariables(scope: Scope, policy: Policy, caches: string): Variables {
  const { env, workspace } = scope.context
  const place: Place = {
    env,
    home: homeOf(env),
    folders: withAncestors(scope.cwd),
    workspace,
    hasNetwork: domainsOf(scope).length > 0,
    own: (name) => join(caches, name),
    isWritable: (path) => (policy.writeRoots ?? []).some((root) => isWithin(root, realPathOrSelf(path))),
  }
  const moved = plainCaches(env).filter(([name, usual]) => !place.isWritable(env[name] || usual))
  mkdirSync(place.own('run'), { recursive: true, mode: 0o700 })
  return {
    // pnpm 12 would keep its locks in /tmp.
    XDG_RUNTIME_DIR: place.own('run'),
    // npm's update check would be reported as a refused connection that the child never asked for.
    npm_config_update_notifier: 'false',
    ...Object.fromEntries(moved.map(([name]) => [name, place.own(name.toLowerCase())])),
    ...pnpmVariables(place),
    ...yarnVariables(place),
    ...(place.hasNetwork && { ...corepackVariables(place), ...cargoVariables(place), ...goVariables(place) }),
  }
}

function corepackVariables({ env, home, own, isWritable }: Place): Variables {
  const users = env.COREPACK_HOME || join(env.XDG_CACHE_HOME || join(home, '.cache'), 'node/corepack')
  if (isWritable(users)) return {}
  // It keeps each program in v1/NAME/VERSION.
  const treat = (names: string[]): Treatment =>
    names[0] === 'lastKnownGood.json' ? 'copy' : names.length < 3 ? 'open' : 'link'
  return { COREPACK_HOME: mirror(users, own('corepack'), treat) }
}

/** Yarn 1 finds a writable cache by itself. Later ones write a global folder, and a project may point into it. */
function yarnVariables({ env, home, folders, own, isWritable }: Place): Variables {
  const usual = env.XDG_DATA_HOME ? join(env.XDG_DATA_HOME, 'yarn/berry') : join(home, '.yarn/berry')
  const users = env.YARN_GLOBAL_FOLDER || usual
  if (!folders.some(usesLaterYarn) || isWritable(users)) return {}
  const treat = (names: string[]): Treatment => (names[0] !== 'cache' ? 'skip' : names.length < 2 ? 'open' : 'link')
  return {
    YARN_GLOBAL_FOLDER: mirror(users, own('yarn'), treat),
    // The project must not come to depend on a temporary folder, so packages are copied to its own .yarn/cache.
    YARN_ENABLE_GLOBAL_CACHE: 'false',
    YARN_ENABLE_TELEMETRY: 'false',
  }
}

function usesLaterYarn(folder: string): boolean {
  const has = (name: string, pattern: RegExp): boolean => pattern.test(smallText(join(folder, name)))
  return has('package.json', /"packageManager":\s*"yarn@(?!1\.)/) || has('yarn.lock', /^__metadata:/m)
}

/** With another `CARGO_HOME`, Cargo builds the dependencies again. */
function cargoVariables({ env, home, folders, own, isWritable }: Place): Variables {
  const users = env.CARGO_HOME || join(home, '.cargo')
  // A mirror has thousands of links, so it is made only near a crate.
  const [cwd = ''] = folders
  const near = [...folders, ...orElse([], () => readdirSync(cwd)).map((name) => join(cwd, name))]
  if (isWritable(users) || !near.some((folder) => existsSync(join(folder, 'Cargo.toml')))) return {}
  function treat(names: string[]): Treatment {
    const [top = '', kind] = names
    // Cargo updates the index in place, and a repository in git/db too. Both are fetched again.
    if (top === 'registry') return kind === 'index' ? 'skip' : names.length < 4 ? 'open' : 'link'
    return /^config(\.toml)?$/.test(top) ? 'link' : 'skip'
  }
  return { CARGO_HOME: mirror(users, own('cargo'), treat) }
}

/** Go can read a module cache as if it were a proxy. It keeps its record of checksums in the GOPATH. */
function goVariables({ env, home, own, isWritable }: Place): Variables {
  const users = env.GOMODCACHE || join(env.GOPATH?.split(delimiter)[0] || join(home, 'go'), 'pkg/mod')
  if (isWritable(users)) return {}
  const config = process.platform === 'darwin' ? join(home, 'Library/Application Support') : join(home, '.config')
  const saved = smallText(env.GOENV || join(env.XDG_CONFIG_HOME || config, 'go/env'))
  const proxy = env.GOPROXY || /^GOPROXY=(.+)/m.exec(saved)?.[1] || 'https://proxy.golang.org,direct'
  return {
    GOPATH: own('go'),
    GOMODCACHE: own('go/pkg/mod'),
    GOPROXY: `${pathToFileURL(join(users, 'cache/download')).href},${proxy}`,
  }
}
