import { existsSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { boot, calling, imageOf, intercept, never, systemError } from './support.ts'

// A kill cannot show any of this, since the kernel keeps what a dead process wrote.

/** Holds back the real fdatasync and fsync of the paths that match when the sync is asked for. */
function holdSyncs(matches: (path: string) => boolean) {
  const held = gate()
  const paths = new Map<unknown, string>()
  let running = 0
  intercept('openSync', (real, path, ...rest) => {
    const fd = real(path, ...rest)
    paths.set(fd, String(path))
    return fd
  })
  for (const name of ['fdatasync', 'fsync'] as const) {
    intercept(name, (real, fd, done: (error: unknown) => void) => {
      if (matches(paths.get(fd) ?? '')) return void held.pass().then(() => real(fd, done))
      running++
      return real(fd, (error: unknown) => (running--, done(error)))
    })
  }
  onTestFinished(held.open)
  return {
    open: held.open,
    /** Resolves once a sync is held, every other has ended, and all that could follow from those has. */
    async reached() {
      await held.reached
      for (let quiet = 0; quiet < 50; quiet = running > 0 ? 0 : quiet + 1) await setImmediate()
    },
  }
}

const logWith = (text: string) => (path: string) => path.endsWith('.jsonl') && readFileSync(path, 'utf8').includes(text)
const named = (name: string) => (path: string) => basename(path) === name

async function expectToWait(syncs: ReturnType<typeof holdSyncs>, ...calls: Promise<unknown>[]) {
  let answered = 0
  for (const call of calls) void call.then(() => answered++)
  await syncs.reached()
  expect(answered).toBe(0)
  syncs.open()
  await Promise.all(calls)
}

/** A refused start has loaded the salt, so the next one's syncs are its log's alone. */
async function connectSalted() {
  const root = await (await boot(await createWorld({ script: never }))).connect()
  await expect(root.start(' ')).rejects.toThrow(/^INVALID_ARGUMENT/)
  return root
}

test('the first start is not acknowledged before the sync of the salt', async () => {
  const root = await (await boot(await createWorld({ script: never }))).connect()

  await expectToWait(holdSyncs(named('salt')), root.start('work'))
})

test.each([
  ['log', logWith('"message"')],
  ["log's folder", named('sessions')],
  ["marker's folder", named('open')],
  ["workspace's folder", (path: string) => /workspaces.\w+$/.test(path)],
  ['folder of workspaces', named('workspaces')],
  ['data directory', named('data')],
  ["data directory's own name", (path: string) => basename(path).startsWith('sa-')],
])('no start is acknowledged before the sync of its %s', async (synced, matches) => {
  if (synced !== 'log') needs('syncs of folders')
  const root = await connectSalted()

  // The second finds the folders made, but not yet synced.
  await expectToWait(holdSyncs(matches), root.start('one'), root.start('two'))
})

test.each([
  ['a working child', 'log', never, logWith('follow-up')],
  ['a stored child', 'log', () => 'ok', logWith('follow-up')],
  ['a stored child', "marker's folder", () => 'ok', named('open')],
])('no message to %s is acknowledged before the sync of its %s', async (_, synced, script, matches) => {
  if (synced !== 'log') needs('syncs of folders')
  const root = await (await boot(await createWorld({ script }))).connect()
  const id = await root.start('one')
  if (script !== never) await root.hear()

  await expectToWait(holdSyncs(matches), root.send(id, 'follow-up'))
})

test.each([
  ['log', logWith('"message"')],
  ["log's folder", named('sessions')],
  ["marker's folder", named('open')],
])('a start that is retried after a crash waits for the sync of its %s', async (synced, matches) => {
  if (synced !== 'log') needs('syncs of folders')
  const world = await createWorld({ script: never })
  const request = { callId: 'same', prompt: 'work' }
  await (await (await boot(world)).connect()).service.start(request)
  const dataDir = imageOf(world)
  const syncs = holdSyncs((path) => path.startsWith(dataDir) && matches(path))

  const retried = boot(world, { dataDir }).then(async ({ connect }) => (await connect()).service.start(request))

  await expectToWait(syncs, retried)
})

test.each([
  ['report', '"reported"'],
  ['settlement', '"settled"'],
])('nobody learns of a %s before it is synced', async (kind, text) => {
  const world = await createWorld({
    script: ({ results }) =>
      kind !== 'report' ? 'ok' : results.length > 0 ? never() : calling('report', { output: 'news' }),
  })
  const root = await (await boot(world)).connect()
  const syncs = holdSyncs(logWith(text))
  const id = await root.start('work')
  await syncs.reached()

  expect((await root.service.collect({ about: [id], again: true })).notices).toEqual([])
  expect(world.events(id).map(({ type }) => type)).not.toContain('tool-result')
  await expectToWait(syncs, root.service.wait({ until: 'all' }))

  expect((await root.service.collect({})).notices).toHaveLength(1)
})

test.each([
  ["the child's log", 'settled', 'received'],
  ["the parent's log", 'received', 'delivered'],
])('a settlement goes no further until %s is synced', async (_, written, next) => {
  const world = await createWorld({
    script: ({ task, results }) => (task === 'child' ? 'ok' : (results[0] ?? calling('subagent', { prompt: 'child' }))),
  })
  const root = await (await boot(world)).connect()
  const syncs = holdSyncs(logWith(`"type":"${written}"`))
  await root.start('parent')

  await syncs.reached()
  expect(world.logs().filter(logWith(`"type":"${next}"`))).toEqual([])

  syncs.open()
  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed' }])
})

test('a tool call has no effect before it is synced', async () => {
  const world = await createWorld({
    script: ({ results }) => results[0] ?? calling('write_file', { path: 'effect', content: 'x' }),
  })
  const root = await (await boot(world)).connect()
  const syncs = holdSyncs(logWith('"tool-call"'))
  await root.start('work')

  await syncs.reached()
  expect(existsSync(`${world.workspace}/effect`)).toBe(false)

  syncs.open()
  expect(await root.hear()).toMatchObject([{ changed_files: ['effect'] }])
})

test('a sync that fails acknowledges nothing, and the parent is told how the child ended', async () => {
  const root = await connectSalted()
  intercept('fdatasync', (_, __, done: (error: unknown) => void) => done(systemError('EIO')))

  await expect(root.start('work')).rejects.toThrow(/^UNAVAILABLE.*EIO/)

  expect(await root.hear()).toMatchObject([{ stop_reason: 'error', diagnostic: expect.stringContaining('EIO') }])
})
