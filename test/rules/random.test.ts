import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Launch, Notice, Provider, Turn } from '../../src/index.ts'
import { puppet, type Stage, stage } from './stage.ts'

const kinds = [
  'start',
  'nest',
  'nest',
  'nest once',
  'send',
  'send',
  'redirect',
  'finish',
  'finish',
  'fail',
  'interrupt',
  'interrupt tree',
  'report',
  'restart',
] as const
const actions = fc.array(fc.record({ kind: fc.constantFrom(...kinds), pick: fc.nat(99) }), {
  minLength: 15,
  maxLength: 30,
})
/** The model in `random-senders.test.ts` knows these. Here they only race. */
const unmodelled = ['steer', 'steer', 'step', 'ask', 'ask', 'withdraw'] as const
const racingActions = fc.array(fc.record({ kind: fc.constantFrom(...kinds, ...unmodelled), pick: fc.nat(99) }), {
  minLength: 20,
  maxLength: 35,
})
type Action = { kind: (typeof kinds | typeof unmodelled)[number]; pick: number }

/** An agent as the rules see it. */
interface Model {
  id: string
  parent?: Model
  oneShot: boolean
  live: boolean
  working: boolean
  parked: boolean
  woken: boolean
  inbox: string[]
  /** Each turn's message, or "notices". */
  turns: string[]
  settlements: number
}

const liveChildren = (all: Model[], agent: Model) => all.filter(({ parent, live }) => parent === agent && live)

/** Takes every step that is due. Children come after their parents, so one pass backwards is enough. */
function advance(all: Model[]) {
  for (const agent of all.toReversed()) {
    if (!agent.live || agent.working) continue
    if (!agent.parked && (agent.inbox.length > 0 || agent.woken)) {
      Object.assign(agent, { working: true, woken: false }).turns.push(agent.inbox.shift() ?? 'notices')
    } else if (liveChildren(all, agent).length === 0) {
      Object.assign(agent, { live: false, settlements: agent.settlements + 1 })
      if (agent.parent) agent.parent.woken = true
    }
  }
}

function interrupt(all: Model[], agent: Model, tree: boolean) {
  if (agent.live) Object.assign(agent, { working: false, parked: true })
  if (tree || agent.oneShot) for (const child of liveChildren(all, agent)) interrupt(all, child, true)
}

/** Runs actions on the runtime and on the model, with a driver whose every turn lasts until it is told to end. */
function player(s: Stage) {
  const turns = new Map<string, string[]>()
  const ends = new Map<string, (stopReason: 'completed' | 'error' | 'aborted') => void>()
  const latest = new Map<string, { launch: Launch; turn: Turn }>()
  const sent = new Map<string, string>()
  const provider: Provider = {
    ...puppet('random').provider,
    driver: {
      name: 'random',
      canSteer: true,
      open: (launch) => ({
        run: (turn) =>
          new Promise((resolve) => {
            const [{ id }, { input = '', signal }] = [launch, turn]
            latest.set(id, { launch, turn })
            const message = ends.has(id) ? 'a second turn at once' : (/(?<=^|\n)m\d+$/.exec(input)?.[0] ?? 'notices')
            turns.set(id, [...(turns.get(id) ?? []), message])
            ends.set(id, (stopReason) => (ends.delete(id), resolve({ stopReason })))
            signal.addEventListener('abort', () => ends.get(id)?.('aborted'))
          }),
      }),
    },
  }
  s.runtime.registerProvider(provider)
  let messages = 0

  async function restart(all: Model[]) {
    await s.restart()
    s.runtime.registerProvider(provider)
    for (const agent of all) interrupt(all, agent, false)
  }

  async function play(all: Model[], { kind, pick }: Action) {
    const among = (isFit: (agent: Model) => boolean) => all.filter(isFit).at(pick % all.filter(isFit).length)
    const text = `m${messages++}`
    if (kind === 'restart') return restart(all)
    if (kind === 'start' || kind === 'nest' || kind === 'nest once') {
      const parent = kind === 'start' ? undefined : among(({ live }) => live)
      const oneShot = kind === 'nest once'
      const request = { prompt: text, provider: 'random', parent: parent?.id }
      const { id } = await (oneShot ? s.runtime.start(request) : s.runtime.startContinuable(request))
      const fresh = { live: true, working: false, parked: false, woken: false, turns: [], settlements: 0 }
      all.push({ ...fresh, id, parent, oneShot, inbox: [text] })
    } else if (kind === 'send' || kind === 'redirect' || kind === 'steer') {
      const agent = among(({ oneShot, parent }) => !oneShot && (parent?.live ?? true))
      if (!agent) return
      const options = { parent: agent.parent?.id, interrupt: kind === 'redirect', steer: kind === 'steer' }
      sent.set(agent.id, (await s.runtime.followup(agent.id, text, options)).messageId)
      Object.assign(agent, { live: true, parked: false, working: agent.working && kind !== 'redirect' }).inbox.push(
        text,
      )
    } else if (kind === 'withdraw') {
      const agent = among(({ id }) => sent.has(id))
      if (!agent) return
      await s.runtime.withdraw(agent.id, sent.get(agent.id)!, { parent: agent.parent?.id }).catch((error) => {
        if (!error.message.includes('already taken')) throw error
      })
    } else if (kind === 'step' || kind === 'ask') {
      const { launch, turn } = latest.get(among(({ id }) => ends.has(id))?.id ?? '') ?? {}
      if (!launch || !turn) return
      if (kind === 'step') return turn.steers.waiting().forEach(({ id }) => turn.steers.delivered(id))
      const report = launch.tools().find(({ name }) => name === 'report')
      void report?.call({ output: text, wait: true }, { signal: turn.signal }).then((result) => result.sent?.(true))
    } else if (kind === 'finish' || kind === 'fail') {
      const agent = among(({ working }) => working)
      if (!agent) return
      ends.get(agent.id)?.(kind === 'fail' ? 'error' : 'completed')
      agent.working = false
    } else if (kind === 'report') {
      const agent = among(({ live, oneShot }) => live && !oneShot)
      if (!agent) return
      await s.runtime.reportFrom(agent.id, 'news')
      if (agent.parent) agent.parent.woken = true
    } else {
      const agent = among(() => true)
      if (!agent) return
      await s.runtime.interrupt(agent.id, { tree: kind === 'interrupt tree' })
      interrupt(all, agent, kind === 'interrupt tree')
    }
  }

  return { play, restart, turnsOf: (id: string) => turns.get(id) ?? [], running: () => [...ends.keys()] }
}

function asAsked(notice: Notice) {
  return 'answered' in notice ? { ...notice, answered: undefined, question: true } : notice
}

/** What must hold of the logs and events however the actions interleaved. */
async function expectSound(s: Stage, all: Model[], running: string[]) {
  const toRoot = await s.runtime.wait()
  for (const { id, parent } of all) {
    const events = s.world.events(id)
    const messages = events.filter((event) => event.type === 'message')
    const taken = events
      .flatMap((event) => (event.type === 'read' ? event.notices : 'messageId' in event ? (event.messageId ?? []) : []))
      .filter((id) => messages.some((message) => message.id === id))
    const withdrawn = s.logged(id, 'withdrawn').map(({ messageId }) => messageId)
    const sent = events.flatMap((event) => (event.type === 'reported' || event.type === 'settled' ? event.notice : []))
    const settled = sent.filter(({ source }) => source === 'subagent-settled')
    const heard = parent ? s.logged(parent.id, 'received').map(({ notice }) => notice) : toRoot

    expect(new Set(taken).size).toBe(taken.length)
    for (const isAhead of [true, false]) {
      const lane: string[] = messages
        .filter(({ id, steer, answers }) => Boolean(steer ?? answers) === isAhead && !withdrawn.includes(id))
        .map(({ id }) => id)
      const read = taken.filter((id) => lane.includes(id))
      expect(read).toEqual(lane.slice(0, read.length))
    }
    expect(s.events.filter((event) => event.endsWith(id))).toEqual(settled.flatMap(() => [`start ${id}`, `end ${id}`]))
    // A one-shot's `result` takes its notice from the root.
    if (parent || !all.find((agent) => agent.id === id)?.oneShot) {
      expect(heard.filter(({ agent_id }) => agent_id === id).map(asAsked)).toEqual(sent)
    }
    expect(events.findLast(({ type }) => !['delivered', 'adopted', 'withdrawn', 'header'].includes(type))?.type).toBe(
      'settled',
    )
  }
  expect(running).toEqual([])
}

const settings = { limits: { maxDepth: 99, maxExternal: 99 } }

test('random starts, sends, interrupts, reports and restarts over a tree do what a model of the rules does', async () => {
  const s = await stage({ settings })
  const { play, restart, turnsOf, running } = player(s)

  async function expectAgreement(all: Model[]) {
    advance(all)
    const expected = all.map(({ live, working, oneShot, turns, settlements }) => {
      const atRest = oneShot ? 'done' : 'ready'
      return { status: live ? (working ? 'running' : 'idle') : atRest, turns, settlements }
    })
    const actual = async () => {
      const rows = new Map(
        (await s.runtime.listDescendants()).map((row) => [row.agent_id, 'status' in row && row.status]),
      )
      const settlements = (id: string) => s.events.filter((event) => event === `end ${id}`).length
      return all.map(({ id }) => ({ status: rows.get(id), turns: turnsOf(id), settlements: settlements(id) }))
    }
    await expect.poll(actual, { interval: 1 }).toEqual(expected)
  }

  const property = fc.asyncProperty(actions, async (some) => {
    const all: Model[] = []
    for (const action of some) {
      await play(all, action)
      await expectAgreement(all)
    }
    await restart(all)
    await expectAgreement(all)
    await expectSound(s, all, running())
  })
  await fc.assert(property, { seed: 7, numRuns: 12, endOnFailure: true })
})

test('the same actions, racing each other and steers, questions and withdrawals, keep order, one activation at a time and one settlement for each', async () => {
  const s = await stage({ settings })
  const { play, restart, turnsOf, running } = player(s)

  const property = fc.asyncProperty(racingActions, async (some) => {
    const all: Model[] = []
    const racing: Promise<void>[] = []
    for (const action of some) {
      if (action.kind === 'restart' || action.pick % 3 === 0) await Promise.all(racing)
      // The model now only guesses who is live, so a refusal is fair. Any other failure is not.
      const played = play(all, action).catch((error) => expect(error.code).toBe('UNAUTHORIZED'))
      racing.push(played)
      if (action.kind === 'restart') await played
      advance(all)
    }
    await Promise.all(racing)
    await restart(all)

    await expectSound(s, all, running())
    expect(all.flatMap(({ id }) => turnsOf(id))).not.toContain('a second turn at once')
  })
  await fc.assert(property, { seed: 7, numRuns: 12, endOnFailure: true })
})
