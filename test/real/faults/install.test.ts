import { execFileSync } from 'node:child_process'
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { PhotonImage } from '@silvia-odwyer/photon-node'
import { expect, test } from 'vitest'
import { runtimeStatus, stopRuntime } from '../../../src/daemon/control.ts'
import { releaseOf } from '../../../src/daemon/entry.ts'
import { buildIn } from '../../../src/runtime/util/build.ts'
import { asPatched } from '../../../src/runtime/util/build-patched.ts'
import { SERVER } from '../../support/mcp-host.ts'
import { createWorld } from '../../support/world.ts'

const RIPGREP = `@vscode/ripgrep-${process.platform}-${process.arch}`
const PACKAGES = [
  'undici',
  '@exodus/bytes',
  '@pydantic/genai-prices',
  '@silvia-odwyer/photon-node',
  'quickjs-wasi',
  '@vscode/ripgrep',
  RIPGREP,
  '@anthropic-ai/sandbox-runtime/package.json',
  '@anthropic-ai/sandbox-runtime/vendor/seccomp',
]
const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((each) => each.isFile())
    .map((each) => join(each.parentPath, each.name))

/** A machine with an install of its own, which shares no file with the checkout. */
async function installedWorld() {
  const calls = [
    { name: 'shell', input: { command: 'echo sandboxed; ls -A ../data' } },
    { name: 'grep', input: { pattern: 'needle' } },
    { name: 'read_file', input: { path: 'wide.png' } },
  ]
  const world = await createWorld({
    script: ({ input, results }) => (input === 'Work' && results.length === 0 ? { calls } : 'done'),
  })
  const install = join(world.root, 'install')
  for (const path of ['dist', 'package.json', ...PACKAGES.map((name) => `node_modules/${name}`)])
    cpSync(join(dirname(SERVER), '..', path), join(install, path), { recursive: true })
  world.write('hay.txt', 'a needle')
  world.write('wide.png', Buffer.from(new PhotonImage(new Uint8Array(9000 * 8 * 4), 9000, 8).get_bytes()))
  world.write('.claude/agents/helper.md', '---\nname: helper\ndescription: Helps\n---\nHelp.')
  const entry = join(install, 'dist/server.js')
  const builds = join(world.dataDir, 'builds')
  return {
    ...world,
    install,
    entry,
    builds,
    copies: () => readdirSync(builds).map((name) => join(builds, name)),
    async expectEveryTool(host) {
      const { result } = await host.call('subagent', { prompt: 'Work', agent: 'helper' })
      expect(result).toMatchObject({ stop_reason: 'completed', output: 'done' })
      const [shell, grep, image] = world.events(result.agent_id).filter(({ type }) => type === 'tool-result')
      expect([shell.text, grep.text]).toEqual(['sandboxed', expect.stringContaining('hay.txt')])
      expect(image.files[0].mediaType).toBe('image/jpeg')
    },
  }
}

test.for(['shared', 'embedded'])('a runtime (%s) keeps every tool when its install is overwritten', async (kind) => {
  const world = await installedWorld()
  const host = await world.server({ entry: world.entry, env: { SUBAGENT_RUNTIME: kind } })
  await host.call('list_agents', {})

  for (const file of filesIn(world.install)) truncateSync(file, 1)

  await world.expectEveryTool(host)
})

test.for(['used', 'missing'])(
  'a server whose install is deleted before its first call launches a runtime, and another after a crash (%s data directory)',
  async (state) => {
    const world = await installedWorld()
    if (state === 'used') mkdirSync(world.dataDir, { mode: 0o700 })
    const host = await world.server({ entry: world.entry })
    const release = releaseOf(world.entry)
    expect(existsSync(world.dataDir)).toBe(state === 'used')

    rmSync(world.install, { recursive: true })
    await host.call('list_agents', {})
    process.kill((await runtimeStatus(world.dataDir)).pid, 'SIGKILL')

    await world.expectEveryTool(host)
    expect(releaseOf(join(world.copies()[0], 'dist/server.js')).builtAt).toBe(release.builtAt)
  },
)

test("a host's handshake does not wait for the copy", async () => {
  const world = await installedWorld()
  mkdirSync(world.dataDir, { mode: 0o700 })
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'raw', version: '1' } }
  const input = `${JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'initialize', params })}\n`

  const said = execFileSync(process.execPath, [world.entry], { cwd: world.workspace, env: world.env, input })

  expect(JSON.parse(String(said)).result.serverInfo).toBeDefined()
  expect(existsSync(world.builds)).toBe(false)
})

test('an install that a packager has edited is copied, unless a file is cut short', async () => {
  const world = await installedWorld()
  const code = readFileSync(world.entry, 'utf8')
  writeFileSync(world.entry, code.replace('/usr/bin/env node', '/opt/node/bin/node'))
  const host = await world.server({ entry: world.entry })
  await host.call('list_agents')
  const build = buildIn(dirname(world.entry))
  expect(asPatched(build).files).toEqual({ ...build.files, 'server.js': expect.any(Number) })
  truncateSync(join(build.folder, 'compose.js'), 150)
  expect(() => asPatched(build)).toThrow('compose.js is cut short')

  rmSync(world.install, { recursive: true })
  await stopRuntime(world.dataDir)

  await world.expectEveryTool(host)
})

test('a half-written install is not copied, and a damaged copy is made anew', async () => {
  const world = await installedWorld()
  const listOnce = async () => {
    const host = await world.server({ entry: world.entry })
    expect(await host.call('list_agents', {})).toMatchObject({ agents: [] })
    await host.close()
    await stopRuntime(world.dataDir)
  }
  const file = join(world.install, 'node_modules/undici/index.js')
  const whole = readFileSync(file)
  writeFileSync(file, Buffer.alloc(whole.length))
  await listOnce()
  expect(world.copies()).toEqual([])

  writeFileSync(file, whole)
  await listOnce()
  truncateSync(join(world.copies()[0], 'dist/shared-runtime.js'))
  await listOnce()

  expect(world.copies()).toHaveLength(1)
})

test("a program that is cut short is not copied, and one that may not run from the copy is the install's", async () => {
  const world = await installedWorld()
  const file = join(world.install, 'node_modules', RIPGREP, 'bin/rg')
  const whole = readFileSync(file)
  truncateSync(file, whole.length >> 1)
  const host = await world.server({ entry: world.entry })
  await host.call('list_agents', {})
  expect(existsSync(join(world.copies()[0], 'dist/rg'))).toBe(false)

  writeFileSync(file, whole)
  chmodSync(join(world.copies()[0], 'dist/apply-seccomp'), 0o600)

  await world.expectEveryTool(host)
})

test('every module of a copy loads with the install gone', async () => {
  const world = await installedWorld()
  mkdirSync(world.dataDir, { mode: 0o700 })
  await world.server({ entry: world.entry })
  rmSync(world.install, { recursive: true })
  const load = `for (const file of process.argv.slice(1)) await import(file)
    const { legacyHookDecode } = await import('@exodus/bytes/encoding.js')
    console.log(legacyHookDecode(Uint8Array.of(0x82, 0xa0), 'shift_jis'))`
  const [cwd] = world.copies()

  const args = ['--input-type=module', '-e', load, ...filesIn(join(cwd, 'dist/chunks'))]

  expect(execFileSync(process.execPath, args, { cwd, env: {}, encoding: 'utf8' })).toBe('あ\n')
})

test('an old copy is removed unless a process uses it', async () => {
  const world = await installedWorld()
  const yesterday = new Date(Date.now() - 86_400_000)
  mkdirSync(world.dataDir, { mode: 0o700 })
  for (const [name, pid] of Object.entries({ unused: 2 ** 30, used: process.pid })) {
    const lease = world.write(join(world.builds, name, `used-by-${pid}`), '')
    for (const path of [lease, dirname(lease)]) utimesSync(path, yesterday, yesterday)
  }
  chmodSync(world.builds, 0o700)

  await world.server({ entry: world.entry })

  await expect
    .poll(() => readdirSync(world.builds).toSorted())
    .toEqual([expect.stringMatching(/^[\da-f]{16}$/), 'used'])
})
