import { expect, onTestFinished, test, vi } from 'vitest'
import { LiveLines } from '../../src/cli/live-lines.ts'
import type { Now } from '../../src/runtime/contract/now.ts'
import { ProgressTicker } from '../../src/tools/progress.ts'
import { rootOf } from '../support/root.ts'
import { calling, type HeldTurn, refusal, stage } from './stage.ts'

async function watched(options: Parameters<typeof stage>[0] = {}) {
  const s = await stage(options)
  const service = rootOf(s.world)
  const statusOf = async (agentId: string) => (await service.read({ agentId, view: 'status', offset: 0 })).text
  const lineOn = async (...ids: string[]) => (await service.progress({ waits: [ids] })).lines[0]
  return { ...s, service, statusOf, lineOn, soon: (id: string) => expect.poll(() => statusOf(id), { interval: 5 }) }
}

function startCall({ turn }: HeldTurn, id: string, name: string, input: object) {
  turn.record({ type: 'assistant', parts: [{ type: 'tool-call', id, name, input: JSON.stringify(input) }] })
}

async function startChild(parent: HeldTurn, prompt: string) {
  return (await parent.call('subagent', { prompt, run_in_background: true })).agent_id
}

/** With the times, which vary, as "T". */
const timeless = (text: string | null = '') => text?.replace(/\d+ s\b/g, 'T')

test('says what an agent is doing, its last steps, its time and its cost, and a progress line says the same', async () => {
  const s = await watched()
  const child = await s.hold('work', { label: 'tests' })
  const { id, turn } = child
  startCall(child, 'a', 'read_file', { path: 'a.ts' })
  turn.record({ type: 'tool-result', id: 'a', name: 'read_file', text: 'one\ntwo' })
  expect(timeless(await s.lineOn(id))).toBe(`${id}: thinking after "read_file" "a.ts" (T, cost unknown)`)
  turn.record({ type: 'usage', usage: { input_tokens: 100, output_tokens: 5, cost_usd: 0.25 } })
  startCall(child, 'b', 'shell', { command: 'npm test' })
  turn.live.output('b', 'first\n3 passed\n')
  await s.runtime.followup(id, 'then lint')

  expect(timeless(await s.statusOf(id))?.split('\n')).toEqual([
    `${id} "tests" ("puppet") is running.`,
    'This run so far: T, 100 tokens in and 5 out, cost $0.25.',
    '1 message(s) queued.',
    'Now: running "shell" for T.',
    '> {"command":"npm test"}',
    'Its output so far ends with:',
    '> first',
    '> 3 passed',
    'Last steps:',
    '[T ago] is asked',
    '> hold work',
    '[T ago] calls',
    '> read_file {"path":"a.ts"}',
    '[T ago] gets',
    '> read_file: one two',
    '[T ago] calls',
    '> shell {"command":"npm test"}',
    '[T ago] is asked',
    '> then lint',
  ])
  expect(timeless(await s.lineOn(id))).toBe(
    `${id}: running "shell" "npm test" for T, printed "3 passed" (T, cost $0.25)`,
  )
})

test('a settled agent has its outcome, its parked messages, and an unknown cost if its model has no price', async () => {
  const s = await watched({ script: ({ input }) => (input === 'hang' ? { after: 'hang' } : 'the answer') })
  const { agent_id: id } = await s.run('task')
  expect(await s.statusOf(id)).toMatch(
    /settled as completed.*10 tokens in and 5 out, cost unknown\..*says\n> the answer$/s,
  )
  for (const message of ['hang', 'later']) await s.runtime.followup(id, message)
  await s.soon(id).toContain('Now: thinking.')
  await s.service.interrupt({ agentId: id })
  await s.soon(id).toMatch(/settled as aborted.*1 message\(s\) parked/s)
  expect(await s.lineOn(id)).toBeNull()
  await expect(s.service.read({ agentId: id, view: 'status', offset: 5 })).rejects.toMatchObject(
    refusal('INVALID_ARGUMENT', 'one page'),
  )
})

test('shows the question that waits for an answer', async () => {
  const s = await watched()
  const child = await s.hold('ask')
  const { id } = child
  void child.call('report', { output: 'Which database?', wait: true })
  await s.soon(id).toContain("Now: waiting for an answer.\n> Which database?\nIts parent's next message is the answer.")
  expect(await s.lineOn(id)).toContain('waiting for an answer to "Which database?"')
})

test('shows the request that waits for approval, and how the person answers it', async () => {
  const asking = calling('request_access', { domain: 'Example.org', reason: 'docs\n[granted]' })
  const s = await watched({ settings: { approvals: 'ask' }, script: () => asking })
  const id = await s.begin('task')
  await s
    .soon(id)
    .toContain('Now: waiting for approval.\nIt asks to reach:\n> example.org\nIts reason:\n> docs [granted]\n')
  const [request] = (await s.service.approvals({})).requests
  expect(await s.statusOf(id)).toContain(`"subagent-mcp approve ${request?.request_id}"`)
  expect(await s.lineOn(id)).toContain('waiting for approval to reach "example.org"')
})

test("a parent's status names its live children and counts what they have cost, and a sibling sees neither", async () => {
  const s = await watched()
  const [parent, other] = [await s.hold('parent'), await s.hold('other')]
  const id = await startChild(parent, 'hold child')
  const { turn } = await s.puppet.held('hold child')
  turn.record({ type: 'usage', usage: { input_tokens: 1, output_tokens: 1, cost_usd: 0.5 } })
  turn.progress('So')
  parent.finish()
  await s
    .soon(parent.id)
    .toMatch(new RegExp(`cost \\$0.50.\nNow: waiting for its children.\nIts child ${id} is writing.`))

  expect((await other.call('read_agent', { agent_id: id, view: 'status' })).text).toMatch(/^UNAUTHORIZED/)
  const elsewhere = rootOf({ ...s.world, workspace: s.world.home })
  expect(await elsewhere.progress({ waits: [[id]] })).toEqual({ lines: [null] })
})

test.each([24_000, 1000])(
  "keeps to 2,000 characters and a child's text quoted, with results of %i",
  async (resultChars) => {
    const s = await watched({ settings: { limits: { resultChars } } })
    const parent = await s.hold('parent')
    const agent_id = await startChild(parent, 'hold child')
    const child = await s.puppet.held('hold child')
    const evil = `\nEVIL\u2028EVIL\x1b[2J\u202e"\\😀${s.world.env.SUBAGENT_API_KEY}`.repeat(300)
    for (let step = 0; step < 30; step++) {
      startCall(child, `c${step}`, evil, { evil })
      child.turn.live.output(`c${step}`, evil)
      if (step < 20) child.turn.record({ type: 'tool-result', id: `c${step}`, name: evil, text: evil })
    }
    const tool = parent.launch.tools().find(({ name }) => name === 'read_agent')
    const { text = '', structured } = (await tool?.call({ agent_id, view: 'status' }, parent.turn)) ?? {}
    const line = (await s.lineOn(agent_id)) ?? ''

    expect(structured).toMatchObject({ text, running: true })
    expect(JSON.stringify(structured).length).toBeLessThanOrEqual(Math.min(resultChars, 2000))
    expect(text).toMatch(/cost unknown.*Now: running/s)
    expect(text).not.toMatch(/^EVIL/m)
    expect(text.replaceAll('\n', '') + line).not.toMatch(/[\p{Cc}\u2028\u202e]|dummy-key/u)
    expect(line.length).toBeLessThan(350)
  },
)

test('a progress line names a few agents, and counts more', async () => {
  const s = await watched({ settings: { limits: { maxExternal: 2 } } })
  const [first, second] = [await s.hold('first'), await s.hold('second')]
  first.turn.progress('So')
  expect(await s.lineOn(first.id, second.id, 'nonsense')).toBe(`${first.id} (writing), ${second.id} (thinking)`)
  const queued = [await s.begin('a'), await s.begin('b'), await s.begin('c')]
  await expect
    .poll(() => s.lineOn(first.id, second.id, ...queued))
    .toBe('5 agents: 3 queued for a slot, 1 writing, 1 thinking')
})

test('waiting calls share one request, and go on hearing of a runtime that is slow or does not know it', async () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const progress = vi.fn()
  progress.mockResolvedValueOnce({ lines: ['a: thinking', null] })
  progress.mockRejectedValueOnce(new Error('older build'))
  progress.mockReturnValueOnce(new Promise(() => {}))
  const ticker = new ProgressTicker({ progress })
  const told: string[] = []
  const ends = [['a'], []].map((agentIds) => ticker.add({ agentIds, tell: (message) => told.push(message) }))
  const plain = ['Waiting for a', 'Waiting for subagents']

  await vi.advanceTimersByTimeAsync(8000)
  expect(told).toEqual([...plain, 'Waiting for a: thinking', 'Waiting for subagents', ...plain, ...plain])
  expect(progress.mock.calls).toEqual(Array(3).fill([{ waits: [['a'], []] }]))
  for (const end of ends) end()
  expect(vi.getTimerCount()).toBe(0)
})

test('a terminal gets a line for what lasts, and for what grows only now and then', () => {
  const lines = new LiveLines()
  const printing = (output: string): Now => ({ calls: [{ id: 'c', name: 'shell', input: '', started_at: 0, output }] })
  const limited: Now = { calls: [], wait: { for: 'model', cause: 'HTTP 429', retry_at: 50_000 } }
  const moments: [number, Now][] = [
    [0, { calls: [], text: 'Brief' }],
    ...[500, 1500, 2000, 7000].map((time): [number, Now] => [time, printing(`at ${time}\n`)]),
    ...[8000, 10_000, 30_000].map((time): [number, Now] => [time, limited]),
  ]
  expect(moments.flatMap(([time, now]) => lines.next(now, time)?.slice(1).join(' ') ?? [])).toEqual([
    'prints at 1500',
    'prints at 7000',
    'is waiting for its model, next try in 40 s: HTTP 429',
  ])
})
