import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import type { Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'
import { boot, calling, eventsIn, imageOf, intercept, logIn, never, pathsIn, systemError } from './support.ts'

const asked = (world: World, count: number) => expect.poll(() => world.model.requests.length).toBe(count)

/** A crash during a child's first turn, with a second message waiting. */
async function crashedInTurn() {
  const world = await createWorld({ script: never })
  const root = await (await boot(world)).connect()
  const id = await root.start('one')
  await root.send(id, 'two')
  await asked(world, 1)
  return { world, id, dataDir: imageOf(world) }
}

const family: Script = ({ task, input, results }) => {
  if (task === 'child') return results.length === 0 ? calling('report', { output: 'early' }) : 'late'
  return input === 'parent' && results.length === 0
    ? calling('subagent', { prompt: 'child', run_in_background: true })
    : 'heard'
}

/** Runs a parent and its child to the end, and returns what a crash would have left after each write. */
async function everyCrashPoint(world: World) {
  const root = await (await boot(world)).connect()
  const images: string[] = []
  const restores = (['writeFileSync', 'renameSync', 'rmSync'] as const).map((name) =>
    intercept(name, (real, ...args) => {
      real(...args)
      images.push(imageOf(world))
    }),
  )
  const id = await root.start('parent')
  await root.service.wait({ until: 'all' })
  for (const restore of restores) restore()
  return { id, images }
}

const childLogIn = (dataDir: string, parent: string) =>
  pathsIn(dataDir).find((path) => path.endsWith('.jsonl') && !path.includes(parent))

test('after a crash at any write, each notice reaches its parent once and in order', async () => {
  const world = await createWorld({ script: family })
  const { id, images } = await everyCrashPoint(world)
  expect(images.length).toBeGreaterThan(20)

  for (const dataDir of images) {
    const { runtime, connect } = await boot(world, { dataDir })
    const heard = await (await connect()).hear()
    await runtime.close()

    expect(heard).toMatchObject(logIn(dataDir, id) ? [{ agent_id: id, stop_reason: 'completed' }] : [])
    expect(pathsIn(dataDir).filter((path) => dirname(path) === join(dataDir, 'open'))).toEqual([])
    const child = childLogIn(dataDir, id)
    if (!child) continue
    const sent = eventsIn(child).flatMap((event) => ('notice' in event ? [event.notice] : []))
    const parent = eventsIn(logIn(dataDir, id))
    expect(sent.at(-1)).toMatchObject({ stop_reason: 'completed', output: 'late' })
    expect(parent.flatMap((event) => (event.type === 'received' ? [event.notice] : []))).toEqual(sent)
    const shown = parent.flatMap((event) =>
      event.type !== 'delivered' && 'notices' in event ? (event.notices ?? []) : [],
    )
    expect(shown).toEqual(sent.map(({ notice_id }) => notice_id))
  }
})

test('a parent does not settle without a settlement that the disk refused it during recovery', async () => {
  const world = await createWorld({ script: family })
  const { id, images } = await everyCrashPoint(world)
  const dataDir = images.find((image) => {
    const child = childLogIn(image, id)
    return child && eventsIn(child).at(-1)?.type === 'settled'
  })
  let refusals = 0
  intercept('writeFileSync', (real, file, data, ...rest) => {
    if (String(data).includes('"received"') && refusals++ === 0) throw systemError('ENOSPC')
    return real(file, data, ...rest)
  })

  const heard = await (await (await boot(world, { dataDir })).connect()).hear()

  expect(refusals).toBe(2)
  expect(heard).toMatchObject([{ agent_id: id, stop_reason: 'completed' }])
  expect(world.model.requests.at(-1)?.input).toMatch(/subagent-settled.*late/s)
})

test('a child that only a server with other keys waits for is aborted with its inbox parked, and goes on at the next message', async () => {
  const { world, id, dataDir } = await crashedInTurn()
  world.model.script = ({ input }) => input
  const other = await (await boot(world, { dataDir, graceMs: 0 })).connect('other', { SUBAGENT_API_KEY: 'another' })

  expect(await other.hear()).toMatchObject([
    { agent_id: id, stop_reason: 'aborted', parked: 1, diagnostic: expect.stringContaining('did not come back') },
  ])
  expect(world.model.requests).toHaveLength(1)

  await other.send(id, 'three')
  expect(await other.hear()).toMatchObject([{ earlier_turns: [{ output: 'two' }], output: 'three' }])
})

test('the tokens that a tree spent before a crash still count against its budget', async () => {
  const spend = (input) => ({ ...calling('list_agents'), usage: { input, output: 0 } })
  const world = await createWorld({
    settings: { limits: { maxTokensPerTree: 100 } },
    script: ({ results }) => (results.length === 0 ? spend(60) : never()),
  })
  await (await (await boot(world)).connect()).start('work')
  await asked(world, 2)
  const dataDir = imageOf(world)
  world.model.script = ({ results }) => (results.length === 1 ? spend(50) : 'over budget')

  const heard = await (await (await boot(world, { dataDir })).connect()).hear()

  expect(heard).toMatchObject([{ stop_reason: 'limit', usage: { input_tokens: 110 } }])
})

test('a turn that is cut off three times is aborted with its inbox parked', async () => {
  const { world, id, dataDir: first } = await crashedInTurn()
  let dataDir = first
  for (const requests of [2, 3]) {
    await (await boot(world, { dataDir })).connect()
    await asked(world, requests)
    dataDir = imageOf(world, dataDir)
  }

  const heard = await (await (await boot(world, { dataDir })).connect()).hear()

  expect(heard).toMatchObject([
    { agent_id: id, stop_reason: 'aborted', parked: 1, diagnostic: expect.stringContaining('3 times') },
  ])
  expect(world.model.requests).toHaveLength(3)
})

test('cut-offs beside another turn, or with a whole step between them, are not held against a turn', async () => {
  const world = await createWorld({ script: never })
  const root = await (await boot(world)).connect()
  const ids = await Promise.all(['a', 'b'].map(root.start))
  let dataDir = world.dataDir
  const crash = async (requests: number) => {
    await asked(world, requests)
    dataDir = imageOf(world, dataDir)
    return (await boot(world, { dataDir })).connect()
  }
  for (const requests of [2, 4, 6]) await crash(requests)
  await asked(world, 8)
  // From here on `a` is alone, and takes two steps in each runtime.
  let steps = 0
  world.model.script = ({ task }) =>
    task === 'b' || steps === 9 ? 'done' : ++steps % 3 === 0 ? never() : calling('glob', { pattern: `${steps}` })
  let last = await crash(8)
  for (const requests of [12, 15, 18]) {
    await expect.poll(() => eventsIn(logIn(dataDir, ids[1])).some(({ type }) => type === 'settled')).toBe(true)
    last = await crash(requests)
  }

  expect(await last.hear()).toMatchObject([{ stop_reason: 'completed' }, { stop_reason: 'completed' }])
})

test("a send that lacks the child's credentials is BAD_CONFIG and queues nothing", async () => {
  const world = await createWorld()
  const lab = { api: 'openai-chat', baseUrl: `${world.model.url}/v1`, apiKeyEnv: 'LAB_KEY' } as const
  world.setSettings({ endpoints: { lab } })
  const { connect } = await boot(world)
  const keyed = await connect('keyed', { SUBAGENT_MODEL: 'lab/model', LAB_KEY: 'dummy' })
  const id = await keyed.start('one')
  await keyed.hear()
  const before = world.events(id)

  await expect((await connect('keyless')).send(id, 'two')).rejects.toThrow(/^BAD_CONFIG.*LAB_KEY/)

  expect(world.events(id)).toEqual(before)
})

test("after a crash a server's unread notices wait for it, and after a clean stop nobody waits", async () => {
  const world = await createWorld()
  const first = await boot(world)
  const owner = await first.connect()
  const id = await owner.start('work')
  await owner.service.wait({ until: 'all' })
  const crashed = await boot(world, { dataDir: imageOf(world) })
  await first.runtime.close()

  const other = await crashed.connect('other')
  const waiting = other.hear()
  await other.list()
  expect(await (await crashed.connect()).hear()).toMatchObject([{ agent_id: id }])
  expect(await waiting).toEqual([])

  const stopped = await boot(world, { graceMs: 3_600_000 })
  expect(await (await stopped.connect('other')).hear()).toMatchObject([{ agent_id: id }])
})

test('recovery reads the open sessions and no others', async () => {
  const world = await createWorld({ script: ({ task }) => (task === 'live' ? never() : 'ok') })
  const root = await (await boot(world)).connect()
  await Promise.all(Array.from({ length: 20 }, () => root.start('done')))
  await root.hear()
  const live = await root.start('live')
  const dataDir = imageOf(world)
  const log = logIn(dataDir, live)
  const touched = new Set<string>()
  for (const name of ['readFileSync', 'readdirSync', 'statSync'] as const)
    intercept(name, (real, path, ...rest) => (touched.add(String(path)), real(path, ...rest)))

  const { runtime } = await boot(world, { dataDir })

  expect(runtime.liveAgents).toBe(1)
  expect([...touched].filter((path) => path.startsWith(join(dataDir, 'workspaces')))).toEqual([log])
})

test('the children that a tree settled before a crash still count against its budget', async () => {
  const delegate = calling('subagent', { prompt: 'child' })
  const world = await createWorld({
    settings: { limits: { maxAgentsPerTree: 2 } },
    script: ({ input, results }) => (input === 'child' ? 'done' : results.length === 0 ? delegate : never()),
  })
  await (await (await boot(world)).connect()).start('work')
  await asked(world, 3)
  const dataDir = imageOf(world)
  world.model.script = ({ input, results }) => (input === 'child' ? 'done' : (results[1] ?? delegate))

  const heard = await (await (await boot(world, { dataDir })).connect()).hear()

  expect(heard).toMatchObject([{ output: expect.stringMatching(/^LIMIT_EXCEEDED.*maxAgentsPerTree/) }])
})
