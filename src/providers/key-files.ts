// Finds the configuration files that the path policy hides because an API key may have been pasted into them.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { basename, dirname, join, sep } from 'node:path'
import { BACKUPS_FOLDER, defaultLocations, HOST_FILES, TEMPORARY_SUFFIX } from '../runtime/contract/config-files.ts'
import { endpointKeyNames, mayHoldSecret } from '../runtime/contract/secrets.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { decode } from '../runtime/util/decode.ts'
import type { Environment } from '../runtime/util/environment.ts'
import { homeOf, withAncestors } from '../runtime/util/paths.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { trackedFiles } from './git-tracked.ts'
import { realPathOrSelf, realPathsOf } from './real-path.ts'

/** A larger file is hidden without being read. */
const MAX_SCANNED_BYTES = 256 * 1024

/** Real paths. */
export interface KeyFiles {
  /** Files and folders of the user's. They need not exist. */
  user: string[]
  /** Files of a project that appear to hold a key. */
  project: string[]
}

/**
 * `folders` are the real paths that the child works in. `git diff` fails on a tracked file that a sandbox masks, so
 * such a file is left out, unless it is one of the user's own and holds a key.
 */
export function keyFiles(folders: string[], context: Context): KeyFiles {
  const user = userFiles(context)
  const project = projectFiles(folders, context).filter((file) => !user.includes(file))
  const tracked = new Set(folders.flatMap((folder) => trackedFiles(folder, [...user, ...project], context)))
  return {
    user: user.filter((path) => !tracked.has(path) || holdsKey(path, context)),
    project: project.filter((path) => !tracked.has(path)),
  }
}

function userFiles({ env, dataDir, settingsFile }: Context): string[] {
  // A key stays in the default place after a variable has moved the file, and `setup` may have run without it.
  const unmoved = { HOME: env.HOME, USERPROFILE: env.USERPROFILE }
  const hosts = Object.values(HOST_FILES)
  const inEach = (paths: (each: Environment) => string[]): string[] => [...new Set([env, unmoved].flatMap(paths))]
  const mains = inEach((each) => hosts.map((host) => host.main(each)))
  const written = [...mains, settingsFile, ...inEach((each) => [defaultLocations(each, homeOf(each)).settingsFile])]
  const paths = [
    ...realPathsOf(written).flatMap((file) => [file, file + TEMPORARY_SUFFIX]),
    ...realPathsOf([
      ...variantsOf(mains),
      ...inEach((each) => hosts.flatMap((host) => host.others(each))),
      ...inEach((each) => [join(defaultLocations(each, homeOf(each)).dataDir, BACKUPS_FOLDER)]),
    ]),
  ]
  // The policy has rules of its own for these two.
  const [ownData, ownSettings] = [realPathOrSelf(dataDir), realPathOrSelf(settingsFile)]
  return [...new Set(paths)].filter((path) => path !== ownSettings && !path.startsWith(ownData + sep))
}

/** The files beside these that have such a name in theirs: backups, a swap file, Codex's `NAME.config.toml`. */
function variantsOf(files: string[]): string[] {
  return [...new Set(files.map(dirname))].flatMap((folder) => {
    const names = files.filter((file) => dirname(file) === folder).map((file) => basename(file))
    return orElse([], () => (existsSync(folder) ? readdirSync(folder) : []))
      .filter((entry) => names.some((name) => entry.includes(name)))
      .map((entry) => join(folder, entry))
  })
}

function holdsKey(file: string, { settings }: Context): boolean {
  return orElse(false, () => {
    const stats = statSync(file, { throwIfNoEntry: false })
    if (!stats?.isFile()) return false
    return stats.size > MAX_SCANNED_BYTES || mayHoldSecret(decode(readFileSync(file)), endpointKeyNames(settings))
  })
}

/** Hosts also read the project files of the folders above the one that they start in. */
function projectFiles(folders: string[], context: Context): string[] {
  const names = Object.values(HOST_FILES).flatMap((host): string[] => host.project)
  return [...new Set(folders.flatMap(withAncestors))]
    .map((folder) => names.map((name) => join(folder, name)))
    .flatMap((files) => [...new Set([...files, ...variantsOf(files)])])
    .filter((file) => holdsKey(file, context))
    .map(realPathOrSelf)
}
