// Package managers in the sandbox: they work, and change nothing in the user's home.

import { execFile } from 'node:child_process'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { describe, expect, test } from 'vitest'
import type { BackEnd } from '../contract/back-end.ts'
import { claudeCode } from './claude-code.ts'
import { codex } from './codex.ts'
import { asUser, commanding, ownLoop } from './commands.ts'
import { installed } from './installed.ts'
import { startRegistry } from './registry.ts'

const folderOf = (name: string) => installed(`package-managers/node_modules/${name}`)
const PROGRAMS = {
  pnpm9: 'bin/pnpm.cjs',
  pnpm10: 'bin/pnpm.cjs',
  yarn1: 'bin/yarn.js',
  yarn4: 'bin/yarn.js',
  corepack: 'dist/corepack.js',
}
const TEST = `node -p "Object.keys(require('./package.json').dependencies).map(require).join('+')"`

/** A project that needs "heron", with that one of `PROGRAMS` on the PATH. The registry also has "ibis" and "stork". */
async function project(program: keyof typeof PROGRAMS, backEnd: BackEnd = ownLoop) {
  const staged = await commanding(backEnd)
  const { world, host, settings, run } = staged
  const registry = await startRegistry(world)
  for (const name of ['heron', 'ibis', 'stork']) registry.publish(name)
  const bin = join(world.root, 'bin')
  mkdirSync(bin)
  const [script, command] = [join(folderOf(program), PROGRAMS[program]), join(bin, program.replace(/\d+$/, ''))]
  // Yarn 1 run by root takes /usr/local/share for its home, unless it believes that the root is a fake one.
  if (program === 'yarn1') writeFileSync(command, `#!/bin/sh\nFAKEROOTKEY=1 exec '${script}' "$@"\n`, { mode: 0o755 })
  else symlinkSync(script, command)
  symlinkSync(process.execPath, join(bin, 'node'))
  const { url } = registry
  Object.assign(world.env, { PATH: `${bin}:${world.env.PATH}`, COREPACK_NPM_REGISTRY: url, npm_config_registry: url })
  await host.close()
  Object.assign(host, await world.server())
  const manifest = (more: object = {}) =>
    world.write('package.json', JSON.stringify({ dependencies: { heron: '1.0.0' }, scripts: { test: TEST }, ...more }))
  manifest()
  world.write('.yarnrc', `registry "${url}"\n`)
  world.write('.yarnrc.yml', `npmRegistryServer: ${url}\nunsafeHttpWhitelist: [127.0.0.2]\nenableTelemetry: false\n`)
  const caches = () =>
    asUser(
      world,
      'cd; find .cache/{pnpm,node,yarn} .local/share/pnpm .npm .yarn -printf "%p %s %T@\\n" 2>/dev/null || true',
    )

  return {
    ...staged,
    registry,
    manifest,
    caches,
    /** Not `asUser`, which would keep the registry from answering. */
    user: async (script: string) =>
      (await promisify(execFile)('bash', ['-ec', script], { cwd: world.workspace, env: world.env })).stdout,
    child: async (commands: string[], { online = false, worktree = false } = {}) => {
      world.setSettings({ ...settings, allowedDomains: online ? [registry.host] : [] })
      const before = caches()
      const { results } = await run(commands, { worktree })
      expect(caches()).toBe(before)
      return results.join('\n')
    },
  }
}

describe.for(['pnpm9', 'pnpm10'] as const)('%s', (pnpm) => {
  test('installs from the registry for a user who has no store', async () => {
    const { child } = await project(pnpm)
    const commands = ['pnpm install && pnpm test', 'pnpm dlx stork']
    expect(await child(commands, { online: true })).toMatch(/^heron$.*^ran stork$/ms)
  })

  test("reads the user's store, fetches what that lacks, and leaves a node_modules that the user can go on with", async () => {
    const { child, user } = await project(pnpm)
    await user('pnpm add ibis; pnpm remove ibis')

    const offline = [
      'pnpm add --offline ibis',
      'rm -r node_modules; pnpm install --offline --frozen-lockfile && pnpm test',
    ]
    expect(await child(offline)).toMatch(/^heron\+ibis$/m)
    expect(await child(['pnpm add stork && pnpm test'], { online: true })).toMatch(/^heron\+ibis\+stork$/m)

    expect(await user('pnpm remove ibis; pnpm test; cat pnpm-lock.yaml')).toMatch(/^heron\+stork$(?!.*pnpmfile)/ms)
  })

  test("reads the user's store from a worktree too", async () => {
    const { child, user } = await project(pnpm)
    await user(
      'pnpm add ibis; pnpm remove ibis; echo node_modules > .gitignore; git init -q; git add -A; git commit -qm a',
    )
    const again = 'rm -r node_modules/{.pnpm,.modules.yaml,*}; pnpm install --offline && pnpm test'

    const output = await child(['pnpm add --offline ibis && pnpm add stork', again], { worktree: true, online: true })

    expect(output).toMatch(/^heron\+ibis\+stork$/m)
    expect(await user('ls node_modules')).toBe('heron\n')
  })
})

test.for([codex, claudeCode])("pnpm reads the user's store in the sandbox of $provider", async (backEnd) => {
  const { child, user } = await project('pnpm10', backEnd)
  await user('pnpm add ibis; pnpm remove ibis')
  expect(await child(['pnpm add --offline ibis && pnpm test'])).toMatch(/^heron\+ibis$/m)
})

test.for([
  // pnpm 10 does this by default, but takes only a pnpm that npm's own registry has signed.
  ['pnpm9', 'npm_config_manage_package_manager_versions=true pnpm'],
  ['corepack', 'COREPACK_INTEGRITY_KEYS=0 corepack pnpm'],
] as const)('%s runs the version that packageManager names, fetched or as the user has it', async ([program, pnpm]) => {
  const { child, user, manifest, registry } = await project(program)
  registry.publishFolder(folderOf('pnpm10'))
  manifest({ packageManager: 'pnpm@10.34.10' })
  const command = `${pnpm} --version && ${pnpm} install && ${pnpm} test`

  expect(await child([command], { online: true })).toMatch(/^10\.34\.10$.*^heron$/ms)
  await user(`rm -r node_modules; ${command}`)
  expect(await child([command])).toMatch(/^10\.34\.10$.*^heron$/ms)
})

test('npm installs, and runs a program of the registry', async () => {
  const { child } = await project('pnpm9')
  const commands = ['npm install --no-audit ibis && npm test', 'npx -y stork']
  expect(await child(commands, { online: true })).toMatch(/^heron\+ibis$.*^ran stork$/ms)
})

test.for(['yarn1', 'yarn4'] as const)('%s adds a package, which stays usable when the child is gone', async (yarn) => {
  const { child, user, caches } = await project(yarn)
  await user('yarn install')
  expect(caches()).toContain('heron')

  expect(await child(['yarn install && yarn test'])).toMatch(/^heron$/m)
  expect(await child(['yarn add ibis && yarn test'], { online: true })).toMatch(/^heron\+ibis$/m)

  expect(await user('yarn test')).toMatch(/^heron\+ibis$/m)
})
