import { once } from 'node:events'
import { readdirSync, renameSync, writeFileSync } from 'node:fs'
import { createServer, Server } from 'node:net'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Worker } from 'node:worker_threads'
import { build } from 'esbuild'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { acquireLock } from '../../src/daemon/lock.ts'
import { secretOf } from '../../src/daemon/run-directory.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { intercept, systemError } from './support.ts'

beforeEach(() => needs('Unix sockets'))

async function lockable() {
  const { root, dataDir } = await createWorld()
  secretOf(dataDir)
  return { root, dataDir, run: join(dataDir, 'run'), acquire: () => acquireLock(dataDir, (socket) => socket.destroy()) }
}

test("eight threads that race for a dead owner's lock give one owner, 150 times over", async () => {
  const { root, dataDir, run } = await lockable()
  const outfile = join(root, 'racer.mjs')
  const racer = fileURLToPath(new URL('lock-racer.ts', import.meta.url))
  // As in our own bundle, a CommonJS package needs `require`.
  const banner = { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" }
  await build({ entryPoints: [racer], outfile, bundle: true, format: 'esm', platform: 'node', banner })
  const racers = Array.from({ length: 8 }, () => new Worker(outfile))
  for (const each of racers) onTestFinished(() => each.terminate().then(() => {}))
  const tellAll = (message: string | null) =>
    Promise.all(racers.map(async (each) => (each.postMessage(message), (await once(each, 'message'))[0])))

  for (let round = 0; round < 150; round++) {
    expect((await tellAll(dataDir)).filter(Boolean)).toHaveLength(1)
    await tellAll(null)
  }

  expect(readdirSync(run).sort()).toEqual(['150.sock', 'secret'])
})

test('a slow starter that gets a name which was cleared away yields to the later owner', async () => {
  const { root, run, acquire } = await lockable()
  const later = createServer((socket) => socket.destroy()).listen(join(root, 'later'))
  await once(later, 'listening')
  onTestFinished(() => void later.close())
  const restore = intercept('linkSync', (real, ...args) => {
    restore()
    renameSync(join(root, 'later'), join(run, '2.sock'))
    return real(...args)
  })

  expect(await acquire()).toBeUndefined()
})

test('files that only look like a lock do not keep it', async () => {
  const { run, acquire } = await lockable()
  for (const name of ['3.sock', '007.sock']) writeFileSync(join(run, name), '')

  const lock = await acquire()

  expect(lock?.isHeld()).toBe(true)
  lock?.release()
})

test('a claim that the disk refuses leaves nothing listening', async () => {
  const { run, acquire } = await lockable()
  intercept('chmodSync', () => {
    throw systemError('EROFS')
  })

  await expect(acquire()).rejects.toThrow('EROFS')

  expect(readdirSync(run)).toEqual(['secret'])
})

test('of those who race for a lock of named pipes one wins, and a dead owner keeps nobody out', async () => {
  const dataDir = join((await createWorld()).dataDir, 'no-sockets')
  secretOf(dataDir)

  for (let round = 0; round < 3; round++) {
    const racers = Array.from({ length: 3 }, () => acquireLock(dataDir, (socket) => socket.destroy()))
    const owners = (await Promise.all(racers)).filter((lock) => lock !== undefined)
    expect(owners).toHaveLength(1)
    owners[0]?.release()
  }
})

test('a file system without hard links is named as the cause', async () => {
  const { acquire } = await lockable()
  intercept('linkSync', () => {
    throw systemError('EPERM')
  })

  await expect(acquire()).rejects.toThrow(/needs a hard link.*SUBAGENT_DATA_DIR/)
})

test('so is one without sockets', async () => {
  const { acquire } = await lockable()
  const listen = vi.spyOn(Server.prototype, 'listen').mockImplementation(() => {
    throw systemError('ENOTSUP')
  })
  onTestFinished(() => listen.mockRestore())

  await expect(acquire()).rejects.toThrow(/No Unix socket can be used.*SUBAGENT_DATA_DIR/)
})
