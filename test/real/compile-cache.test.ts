import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, test } from 'vitest'
import { copyOfBuild } from '../durability/crash/copy.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createWorld, type World } from '../support/world.ts'
import { installed } from './installed.ts'

const INITIALIZE = {
  jsonrpc: '2.0',
  id: 0,
  method: 'initialize',
  params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'raw', version: '1' } },
}

/** Starts a server on Node 24 and kills it at its first answer. Returns what Node says about the cache. */
async function startAndKill(world: World, entry = SERVER) {
  const env = { ...world.env, TMPDIR: world.workspace, NODE_DEBUG_NATIVE: 'COMPILE_CACHE' }
  const server = spawn(installed('node24/bin/node'), [entry], { cwd: world.workspace, env })
  let stderr = ''
  server.stderr.setEncoding('utf8').on('data', (text) => (stderr += text))
  server.stdin.write(`${JSON.stringify(INITIALIZE)}\n`)
  const [line] = await once(createInterface(server.stdout), 'line')
  server.kill('SIGKILL')
  await once(server, 'close')
  expect(JSON.parse(line).result.serverInfo).toBeDefined()
  return stderr
}

const ACCEPTED = /stdio\.js was accepted/
const cacheOf = (world: World) => join(world.dataDir, 'compile-cache')
const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((each) => each.isFile())
    .map((each) => join(each.parentPath, each.name))

async function usedWorld() {
  const world = await createWorld()
  mkdirSync(world.dataDir, { mode: 0o700 })
  return world
}

test('a server that is killed leaves a cache in the data directory, and the next one starts from it', async () => {
  const world = await usedWorld()

  expect(await startAndKill(world)).not.toMatch(ACCEPTED)

  expect(filesIn(cacheOf(world))).toHaveLength(1)
  expect(await startAndKill(world)).toMatch(ACCEPTED)
})

test('before the first call has made the data directory, a server writes no cache anywhere', async () => {
  const world = await createWorld()

  await startAndKill(world)

  expect(existsSync(world.dataDir)).toBe(false)
  expect(filesIn(world.root)).toEqual([world.settingsFile])
})

test.each([
  ['the data directory', (world: World) => world.dataDir],
  ["the cache's folder", cacheOf],
])('the cache is not read while others can write to %s', async (_, folderOf) => {
  const world = await usedWorld()
  await startAndKill(world)

  chmodSync(folderOf(world), 0o777)
  expect(await startAndKill(world)).not.toMatch(ACCEPTED)

  chmodSync(folderOf(world), 0o700)
  expect(await startAndKill(world)).toMatch(ACCEPTED)
})

test('a cache that is damaged, or whose source has changed, is replaced', async () => {
  const world = await usedWorld()
  const entry = copyOfBuild(join(world.root, 'copy'))
  await startAndKill(world, entry)
  const [file] = filesIn(cacheOf(world))
  const damage = () => writeFileSync(file, readFileSync(file).fill(0, 4096, 8192))
  const upgrade = () => appendFileSync(join(dirname(entry), 'stdio.js'), '\n')

  for (const change of [damage, upgrade]) {
    change()
    expect(await startAndKill(world, entry)).not.toMatch(ACCEPTED)
    expect(await startAndKill(world, entry)).toMatch(ACCEPTED)
  }
})
