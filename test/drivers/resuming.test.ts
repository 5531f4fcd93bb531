import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import type { Driver, Launch, Outcome, Turn } from '../../src/index.ts'
import { openingOf } from '../../src/providers/subprocess/go-on.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { boot, eventsIn, imageOf, logIn } from '../durability/support.ts'
import { copyFolder } from '../support/copy-folder.ts'
import { needs } from '../support/needs.ts'
import { createWorld, type World } from '../support/world.ts'
import { withFake } from './with-fake.ts'

/** A runtime on `dataDir` whose default provider hands its first turn to the test. */
async function running(world: World, dataDir: string, canResume: Driver['canResume']) {
  const handed = deferred<{ turn: Turn; launch: Launch; end: (outcome: Outcome) => void }>()
  const { runtime, connect } = await boot(world, { dataDir })
  const open = (launch: Launch) => ({
    run: (turn: Turn) =>
      new Promise<Outcome>((resolve) => {
        handed.resolve({ turn, launch, end: resolve })
        turn.signal.addEventListener('abort', () => resolve({ stopReason: 'aborted' }))
      }),
  })
  const driver = { name: 'hand', canResume, open }
  const prepare = () => ({})
  runtime.registry.register({
    name: 'hand',
    description: '',
    capabilities: {},
    prepare,
    prepareContinuable: prepare,
    driver,
  })
  return { root: await connect(), handed: handed.promise, dataDir, runtime }
}

async function stage(canResume?: Driver['canResume']) {
  const world = await createWorld({ settings: { provider: 'hand' }, script: () => 'from the leaf' })
  let latest = await running(world, world.dataDir, canResume)
  const id = await latest.root.start('paint')
  const { turn, launch, end } = await latest.handed
  const calling = (name: string, input: object) => {
    turn.record({
      type: 'assistant',
      parts: [{ type: 'tool-call', id: randomUUID(), name, input: JSON.stringify(input) }],
    })
    return launch
      .tools()
      .find((tool) => tool.name === name)
      ?.call(input, { signal: turn.signal })
  }
  return {
    id,
    turn,
    calling,
    end,
    root: latest.root,
    runtime: latest.runtime,
    cut: async () => (latest = await running(world, imageOf(world, latest.dataDir), canResume)),
    results: () => eventsIn(logIn(latest.dataDir, id)).filter(({ type }) => type === 'tool-result'),
  }
}

test('a driver that does not declare that it resumes is not handed a turn that was cut off', async () => {
  const { cut } = await stage()
  const { root } = await cut()
  expect(await root.hear()).toMatchObject([{ stop_reason: 'error', diagnostic: expect.stringContaining('cut it off') }])
})

test('a call that two cuts in a row leave open has one result, and the model is told of it both times', async () => {
  const { turn: first, calling, cut, results } = await stage(({ mode }) => mode === 'continuable')
  await calling('deploy', { to: 'staging' })

  for (const _ of ['once', 'twice']) {
    const { turn } = await (await cut()).handed
    expect(turn).toMatchObject({ id: first.id, messageId: first.messageId, input: undefined })
    expect(turn.resumed?.notice).toContain('- deploy {"to":"staging"}')
    expect(results()).toMatchObject([{ name: 'deploy', text: expect.stringMatching(/^Outcome unknown/) }])
  }
})

test('a program that a shutdown ends while the runtime is still suspending does not fail its turn', async () => {
  needs('POSIX signals')
  const { runtime, calling, end, cut } = await stage(true)
  await calling('deploy', {})

  const suspended = runtime.suspend(50)
  end({ stopReason: 'error', diagnostic: 'It was ended by SIGTERM.' })
  await suspended

  const { root, handed } = await cut()
  expect(await root.list()).toMatchObject([{ status: 'running' }])
  expect((await handed).turn.resumed?.notice).toContain('- deploy {}')
})

test('a session that has lost the turn gets its message again, with what the model had done', async () => {
  const { calling, cut } = await stage(true)
  await calling('deploy', {})

  const { turn } = await (await cut()).handed

  const textIf = (opening: boolean) => openingOf(turn, { opening, message: () => false }).text
  expect(textIf(true)).toBe(turn.resumed?.notice)
  expect(textIf(false)).toMatch(/already begun.*- deploy \{\}\n {2}Outcome unknown\.\n\npaint\n\nThe runtime stopped/s)
})

test("a child's outcome that died with the program is told again", async () => {
  const { calling, cut } = await stage(true)
  const result = await calling('subagent', { provider: 'spawn', prompt: 'leaf' })
  result?.sent?.(true)
  await expect.poll(async () => (await calling('list_agents', {}))?.text).not.toContain('from the leaf')

  const { turn } = await (await cut()).handed

  expect(turn.resumed?.notice).toContain(`do not start them again: ${String(result?.structured?.agent_id)}`)
  expect(turn.resumed?.notice).toContain('from the leaf')
})

test('an open question holds the turn back until its answer, which stays queued until its receipt', async () => {
  const { id, root: before, calling, cut } = await stage(true)
  void calling('report', { output: 'Which colour?', wait: true })
  await before.service.wait({ until: 'all' })
  const { root, handed } = await cut()
  expect(await root.list()).toMatchObject([{ waiting_for: 'answer' }])

  await root.send(id, 'Teal.')
  await handed
  const { turn } = await (await cut()).handed

  expect(turn.resumed?.notice).toContain('> Which colour?')
  expect(turn.steers.waiting()).toEqual([{ id: turn.resumed?.answerId, text: 'Teal.' }])
})

test.for(['acp', 'dsh-sdk'] as const)(
  'on %s, a program that cannot restore a session runs a prompt that it never had, and no other',
  async (driver) => {
    const { world, runtime, received } = await withFake(
      driver,
      { offer: { agentCapabilities: {} } },
      { limits: { maxExternal: 1 } },
    )
    const start = (...steps: object[]) => runtime.start({ provider: 'fake', prompt: JSON.stringify(steps) })
    const sent = await start({ hang: true })
    await expect.poll(() => received('session/prompt')).toHaveLength(1)
    const unsent = await start({ say: 'ran' }, { end: { kind: 'completed' } })
    await expect.poll(() => world.events(unsent.id).at(-1)?.type).toBe('turn-started')

    const dataDir = join(world.root, 'image')
    for (const name of ['workspaces', 'open']) copyFolder(join(world.dataDir, name), join(dataDir, name))
    await runtime.close()
    const server = world.events(sent.id).find((event) => event.type === 'message')?.server
    const root = await (await boot(world, { dataDir })).connect(server)
    const notices = await root.hear()

    expect(Object.fromEntries(notices.map((notice) => [notice.agent_id, notice]))).toMatchObject({
      [sent.id]: { stop_reason: 'error', diagnostic: expect.stringContaining('The runtime stopped during this turn') },
      [unsent.id]: { stop_reason: 'completed', output: 'ran' },
    })
    expect(received('session/prompt')).toHaveLength(2)
  },
)
