import { appendFileSync, constants, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { createWorld } from '../support/world.ts'
import { boot, calling, eventsIn, imageOf, intercept, laterEvent, logIn, never, systemError } from './support.ts'

/** Two settled children, with no runtime on them. */
async function stored() {
  const world = await createWorld({ script: ({ messages }) => messages.map(({ text }) => text).join('|') })
  const { runtime, connect } = await boot(world)
  const root = await connect()
  const [id, sibling] = [await root.start('one'), await root.start('sibling')]
  await root.hear()
  await runtime.close()
  return { world, id, sibling, log: world.logOf(id), reopen: async () => (await boot(world)).connect() }
}

function edit(file: string, change: (text: string) => string) {
  writeFileSync(file, change(readFileSync(file, 'utf8')))
  // File times move in ticks, and the last write may have been in this one.
  utimesSync(file, 1, 1)
  return readFileSync(file, 'utf8')
}

/** As Windows does. */
function refuseToShortenAppendedFiles() {
  const appends = new Map<unknown, boolean>()
  intercept('openSync', (real, path, flags: string | number, ...rest) => {
    const fd = real(path, flags, ...rest)
    appends.set(fd, typeof flags === 'number' ? (flags & constants.O_APPEND) !== 0 : flags.startsWith('a'))
    return fd
  })
  intercept('ftruncateSync', (real, fd, length) => {
    if (appends.get(fd)) throw systemError('EPERM')
    return real(fd, length)
  })
}

test.each([
  ['half a line', (text: string) => `${text}{"type":"message","id":"msg_x","text":"torn é`],
  ['a run of zeros', (text: string) => text + '\0'.repeat(4096)],
  ['no last line break', (text: string) => text.trimEnd()],
])('a log that ends in %s is continued with all its history', async (_, tear) => {
  const { world, id, log, reopen } = await stored()
  const before = world.events(id)
  edit(log, tear)
  refuseToShortenAppendedFiles()
  const root = await reopen()

  await root.send(id, 'two')

  expect(await root.hear()).toMatchObject([{ output: 'one|one|two' }])
  expect(world.events(id).slice(0, before.length + 1)).toMatchObject([...before, { text: 'two' }])
})

test.each([
  ['a garbled line', 'corrupt', (text: string) => text.replace('{"type":"turn-started"', '#'.repeat(22))],
  ['a missing line', 'corrupt', (text: string) => text.replace(/.*"assistant".*\n/, '')],
  ['a doubled line', 'corrupt', (text: string) => text.replace(/.*"assistant".*\n/, '$&$&')],
  ['no content', 'corrupt', () => ''],
  ["another agent's header", 'corrupt', (text: string) => text.replace(/sa_\w+/, 'sa_other')],
  ['a newer format', 'unsupported', (text: string) => text.replace('"format":1', '"format":99')],
  ['a newer descriptor', 'unsupported', (text: string) => text.replace('"version":1', '"version":2')],
  ['an event of an unknown type', 'unsupported', (text: string) => text + laterEvent(text, { type: 'novel' })],
  ['an unknown type with a dot', 'unsupported', (text: string) => text + laterEvent(text, { type: 'check.ran' })],
  ['a part of an unknown type', 'unsupported', (text: string) => text.replace('{"type":"text"', '{"type":"image"')],
  ['an unknown stop reason', 'unsupported', (text: string) => text.replace('"completed"', '"paused"')],
  ['an unknown event out of sequence', 'corrupt', (text: string) => text + laterEvent('', { type: 'novel' })],
  ['a garbled byte in a type', 'corrupt', (text: string) => text.replace('"assistant"', '"assis\ufffdant"')],
  ['an event with no type', 'corrupt', (text: string) => text + laterEvent(text, {})],
  ['a known event that lacks a field', 'corrupt', (text: string) => text + laterEvent(text, { type: 'note' })],
])('a stored log with %s is listed as %s, never rewritten, and harms no sibling', async (_, diagnostic, damage) => {
  const { id, sibling, log, reopen } = await stored()
  const damaged = edit(log, damage)
  const root = await reopen()

  const fix = diagnostic === 'corrupt' ? 'backup' : 'Update'
  await expect(root.send(id, 'two')).rejects.toThrow(new RegExp(`^NOT_RESUMABLE.*${id}.jsonl.*${fix}`))

  expect(await root.list()).toContainEqual({ agent_id: id, diagnostic })
  await root.send(sibling, 'two')
  expect(await root.hear()).toMatchObject([{ agent_id: sibling, output: 'sibling|sibling|two' }])
  expect(readFileSync(log, 'utf8')).toBe(damaged)
})

test.each([
  ['added to', (text: string) => `${text}garbage\n`],
  ['garbled in place', (text: string) => text.replace('"rights"', '########')],
  ['cut short', (text: string) => text.slice(0, 50)],
])('a log that is %s while its agent works takes no message, and the parent is told', async (_, damage) => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'ok') })
  const root = await (await boot(world)).connect()
  const id = await root.start('work')
  await held.reached
  const damaged = edit(world.logOf(id), damage)

  await expect(root.send(id, 'more')).rejects.toThrow(/^NOT_RESUMABLE/)
  held.open()

  expect(await root.hear()).toMatchObject([
    { stop_reason: 'error', diagnostic: expect.stringContaining(`${id}.jsonl`) },
  ])
  expect(readFileSync(world.logOf(id), 'utf8')).toBe(damaged)
})

test('a live log that is only touched goes on', async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'ok') })
  const root = await (await boot(world)).connect()
  const id = await root.start('work')
  await held.reached

  edit(world.logOf(id), (text) => text)
  held.open()

  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed' }])
})

/** A crash while a parent waits for its child. */
async function crashedFamily() {
  const world = await createWorld({
    script: ({ input, results }) => {
      if (input === 'child') return never()
      return input === 'parent' && results.length === 0 ? calling('subagent', { prompt: 'child' }) : 'heard'
    },
  })
  const root = await (await boot(world)).connect()
  await root.start('parent')
  await expect.poll(() => world.model.requests.length).toBe(2)
  const [parent = '', child = ''] = (await root.list()).map(({ agent_id }) => agent_id)
  return { world, parent, child, dataDir: imageOf(world) }
}

test.each([
  ['its last line', (text: string) => `${text}garbage\n`],
  ['its header', (text: string) => `#${text}`],
])('a parent is told of a child whose log was damaged at %s in a crash', async (_, damage) => {
  const { world, parent, child, dataDir } = await crashedFamily()
  const damaged = edit(logIn(dataDir, child), damage)

  const heard = await (await (await boot(world, { dataDir })).connect()).hear()

  expect(heard).toMatchObject([{ agent_id: parent, stop_reason: 'completed' }])
  expect(eventsIn(logIn(dataDir, parent)).filter(({ type }) => type === 'received')).toMatchObject([
    { notice: { agent_id: child, stop_reason: 'error' } },
  ])
  expect(readFileSync(logIn(dataDir, parent), 'utf8')).not.toContain('It was one-shot')
  expect(readFileSync(logIn(dataDir, child), 'utf8')).toBe(damaged)
  expect(readdirSync(join(dataDir, 'open'))).toEqual([])
})

test("the host is told of a parent whose log was damaged in a crash, and that parent's child is settled", async () => {
  const { world, parent, child, dataDir } = await crashedFamily()
  appendFileSync(logIn(dataDir, parent), 'garbage\n')

  const root = await (await boot(world, { dataDir, graceMs: 0 })).connect()

  expect(await root.hear()).toMatchObject([{ agent_id: parent, stop_reason: 'error' }])
  await root.service.wait({ agentIds: [child], until: 'all' })
  expect(await root.list()).toMatchObject([{ diagnostic: 'corrupt' }, { agent_id: child, stop_reason: 'aborted' }])
})

test('open sessions of a newer format are left for the release that can recover them', async () => {
  const { world, parent, child, dataDir } = await crashedFamily()
  const logs = [parent, child].map((id) => logIn(dataDir, id))
  const newer = logs.map((log) => edit(log, (text) => text.replace('"format":1', '"format":99')))

  expect(await (await (await boot(world, { dataDir })).connect()).hear()).toEqual([])

  expect(logs.map((log) => readFileSync(log, 'utf8'))).toEqual(newer)
  expect(readdirSync(join(dataDir, 'open'))).toHaveLength(2)
})

test("a child's settlement stays due while its parent's log is of a newer release, and is delivered afterwards", async () => {
  const { world, parent, child, dataDir } = await crashedFamily()
  const log = logIn(dataDir, parent)
  const known = readFileSync(log, 'utf8')
  edit(log, (text) => text + laterEvent(text, { type: 'novel' }))
  const older = await boot(world, { dataDir, graceMs: 0 })
  await (await older.connect()).service.wait({ agentIds: [child], until: 'all' })
  await older.runtime.close()

  edit(log, () => known)
  await (await (await boot(world, { dataDir })).connect()).hear()

  expect(eventsIn(log).filter(({ type }) => type === 'received')).toMatchObject([{ notice: { agent_id: child } }])
})

test.each([
  ['deleted', (file: string) => rmSync(file)],
  ['cut short', (file: string) => edit(file, (text) => text.slice(0, 40))],
  ['of another shape', (file: string) => edit(file, () => '{"rows":[null]}')],
  ['empty', (file: string) => edit(file, () => '')],
])('a catalog that is %s changes no answer, and is rebuilt', async (_, damage) => {
  const { world, log, reopen } = await stored()
  const catalog = join(dirname(log), '../catalog.json')
  const [rows, document] = [await (await reopen()).list(), JSON.parse(readFileSync(catalog, 'utf8'))]
  damage(catalog)
  const { runtime, connect } = await boot(world)

  expect(await (await connect()).list()).toEqual(rows)

  await runtime.close()
  expect(new Set(JSON.parse(readFileSync(catalog, 'utf8')).rows)).toEqual(new Set(document.rows))
})

/** Each returns the function that mends the disk. */
const disks = {
  ENOSPC: () =>
    intercept('writeFileSync', (real, file, data: string | Buffer, ...rest) => {
      if (data.length === 0) return real(file, data, ...rest)
      real(file, data.slice(0, 20), ...rest)
      throw systemError('ENOSPC')
    }),
  EROFS() {
    const refuse = () => {
      throw systemError('EROFS')
    }
    const mends = [
      ...(['writeFileSync', 'renameSync', 'rmSync'] as const).map((name) => intercept(name, refuse)),
      intercept('openSync', (real, path, flags: number, ...rest) =>
        flags & constants.O_WRONLY ? refuse() : real(path, flags, ...rest),
      ),
    ]
    return () => mends.forEach((mend) => mend())
  },
}

test.each(['ENOSPC', 'EROFS'] as const)(
  'on %s a start or a message is refused and leaves no trace, and reading goes on',
  async (code) => {
    const { world, id, log, reopen } = await stored()
    const before = readFileSync(log, 'utf8')
    const mend = disks[code]()
    const root = await reopen()

    const refusal = new RegExp(`^UNAVAILABLE.*${code}.*${code === 'ENOSPC' ? 'Free some space' : 'read-only'}`)
    await expect(root.start('refused')).rejects.toThrow(refusal)
    await expect(root.send(id, 'refused')).rejects.toThrow(refusal)

    expect(await root.list()).toMatchObject([{ status: 'ready' }, { status: 'ready' }])
    expect(await root.service.read({ agentId: id, view: 'answer', offset: 0 })).toMatchObject({ text: 'one' })
    expect(readFileSync(log, 'utf8')).toBe(before)
    expect(readdirSync(join(world.dataDir, 'open'))).toEqual([])
    mend()
    await root.send(id, 'two')
    expect(await root.hear()).toMatchObject([{ output: 'one|one|two' }])
  },
)

test('a disk that fills during a turn holds the agent up, and its acknowledged messages run once there is room', async () => {
  const held = gate()
  const world = await createWorld({ script: ({ input }) => held.pass().then(() => input) })
  const root = await (await boot(world)).connect()
  const id = await root.start('one')
  await root.send(id, 'two')
  await held.reached

  const mend = disks.ENOSPC()
  held.open()
  await expect(root.hear()).rejects.toThrow(/^UNAVAILABLE.*held up.*ENOSPC/)
  mend()

  await expect
    .poll(() => root.hear())
    .toMatchObject([{ earlier_turns: [{ stop_reason: 'completed', output: 'one' }], output: 'two' }])
})
