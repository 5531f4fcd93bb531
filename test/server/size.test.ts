import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Notice } from '../../src/index.ts'
import { isSettlement } from '../../src/runtime/contract/notice.ts'
import { resultOf } from '../../src/tools/result.ts'
import type { Reply } from '../support/mcp-host.ts'
import { createStage, expectWithin, pagesOf, readAll, reporting } from './stage.ts'

const USUAL = 24_000
const SMALLEST = 1000
const smallest = { limits: { resultChars: SMALLEST } }
const numbered = (count: number, prefix: string) => Array.from({ length: count }, (_, n) => `${prefix}${n}`)

test('ten answers of 1 MB share one result, and read_agent pages one back exactly', async () => {
  const answer = (task: string) => numbered(16_000, `${task} ${'.'.repeat(56)} `).join('\n')
  const { host, unread } = await createStage({ script: ({ task }) => answer(task) })
  const ids = await unread(numbered(10, 't'))

  const reply = await host.call('wait_agent')

  expectWithin(reply, USUAL)
  expect(reply.more_notices).toBeUndefined()
  expect(reply.notices.map(({ agent_id }) => agent_id).sort()).toEqual(ids.toSorted())
  for (const { agent_id, output, truncated } of reply.notices) {
    expect(truncated).toBe(true)
    expect(output.length).toBeGreaterThan(1500)
    expect(answer(`t${ids.indexOf(agent_id)}`).startsWith(output)).toBe(true)
  }
  expect(reply.text.match(/^Truncated to fit\. read_agent/gm)).toHaveLength(10)
  expect((await readAll(host, { agent_id: ids[3] }, USUAL)) === answer('t3')).toBe(true)
})

test('control characters, line breaks and astral characters are cut to fit and paged whole', async () => {
  const texts: Record<string, string> = {
    control: '\u0000\u0001\u001b"\\'.repeat(300),
    breaks: `a${'\n\r\n\u2028'.repeat(400)}z`,
    astral: `a${'😀𝒳'.repeat(700)}`,
  }
  const { host } = await createStage({ settings: smallest, script: ({ task }) => texts[task] ?? '' })

  for (const [prompt, whole] of Object.entries(texts)) {
    const reply = await host.call('subagent', {
      prompt,
      description: '\ud800"'.repeat(40),
      model: `compatible/${'m'.repeat(2000)}`,
    })
    expectWithin(reply, SMALLEST)
    expect(reply.result.truncated).toBe(true)
    expect(whole.startsWith(reply.result.output)).toBe(true)
    const pages = await pagesOf(host, 'read_agent', { agent_id: reply.agent_id }, SMALLEST)
    const parts = pages.map(({ structured }) => structured.text as string)
    expect(parts.join('')).toBe(whole)
    for (const part of [reply.result.output, ...parts]) expect(part).not.toMatch(/\p{Surrogate}/u)
  }
})

test('a structured value comes whole or not at all, and its pages join up to its JSON', async () => {
  const value = (count: number) => ({ items: numbered(count, 'item\n') })
  const { host } = await createStage({
    script: ({ task }) => ({ calls: [{ name: 'structured_output', input: value(Number(task)) }] }),
  })
  const output_schema = { type: 'object', required: ['items'] }

  const small = await host.call('subagent', { prompt: '1000', output_schema })
  const large = await host.call('subagent', { prompt: '9000', output_schema })

  expect(small.result.structured).toEqual(value(1000))
  expect(small.text).toContain(JSON.stringify(value(1000)))
  expectWithin(large, USUAL)
  expect(large.result).toMatchObject({ stop_reason: 'completed', truncated: true })
  expect(large.result).not.toHaveProperty('structured')
  expect(JSON.parse(await readAll(host, { agent_id: large.agent_id }, USUAL))).toEqual(value(9000))
})

test('the transcript has the changed files that a settlement had no room for', async () => {
  const files = numbered(15, 'f'.repeat(100))
  const calls = files.map((path) => ({ name: 'write_file', input: { path, content: '' } }))
  const { host } = await createStage({
    settings: smallest,
    script: ({ results }) => (results.length > 0 ? 'written' : { calls }),
  })

  const { agent_id, result } = await host.call('subagent', { prompt: 'write' })

  expect(result.truncated).toBe(true)
  expect(await readAll(host, { agent_id }, SMALLEST)).toBe('written')
  expect(await readAll(host, { agent_id, view: 'transcript' }, SMALLEST)).toContain(
    ['Changed files:', ...files.toSorted()].join('\n> '),
  )
})

test.each([USUAL, SMALLEST])(
  'notices that do not fit in %i characters are counted, and each comes once, in order',
  async (resultChars) => {
    const count = resultChars === USUAL ? 80 : 8
    const { host, unread } = await createStage({
      settings: { reportDelivery: 'quiet', limits: { resultChars } },
      script: ({ task, results }) =>
        results.length > 0
          ? `${task} end`
          : reporting(...numbered(count, `${task} `).map((text) => `${text} ${'\u0001'.repeat(200)}`)),
    })
    const ids = await unread(['a', 'b', 'c'])

    const got: Notice[] = []
    for (let left = 3 * (count + 1); left > 0; ) {
      const reply = await host.call('wait_agent')
      expectWithin(reply, resultChars)
      expect(reply.notices.length).toBeGreaterThan(0)
      got.push(...reply.notices)
      left -= reply.notices.length
      expect(reply.more_notices ?? 0).toBe(left)
      expect(reply.text.includes(`${left} more notice(s)`)).toBe(left > 0)
    }

    for (const [index, task] of ['a', 'b', 'c'].entries()) {
      const heard = got
        .filter(({ agent_id }) => agent_id === ids[index])
        .map(({ output }) => /^\w \w+/.exec(output)?.[0])
      expect(heard).toEqual([...numbered(count, `${task} `), `${task} end`])
    }
    expect((await host.call('wait_agent')).notices).toEqual([])
  },
)

test('waiting on the same ids until more_notices is gone ends, with every outcome', async () => {
  const { host, unread } = await createStage({ settings: smallest, script: () => 'x'.repeat(5000) })
  const agent_ids = await unread(numbered(5, 't'))

  const replies: Reply[] = []
  for (const _ of agent_ids) replies.push(await host.call('wait_agent', { agent_ids }))

  expect(replies.map(({ more_notices }) => more_notices)).toEqual([4, 3, 2, 1, undefined])
  expect(replies.flatMap(({ notices }) => notices.map(({ agent_id }) => agent_id)).sort()).toEqual(agent_ids.toSorted())
  expect(replies.at(-1)).toMatchObject({ not_repeated: 4, text: expect.stringContaining('name fewer agent_ids') })
})

test('lists are paged in order and filtered by query', async () => {
  const agents = Object.fromEntries(numbered(5, 'quoter').map((name) => [name, { description: '"'.repeat(900) }]))
  const { host, start, hold, world } = await createStage({ settings: { ...smallest, agents } })
  hold('held')
  const ids: string[] = []
  for (const label of numbered(110, 'Job ')) ids.push(await start('held', { description: label }))
  const list = async (args: object, chars = SMALLEST) =>
    (await pagesOf(host, 'list_agents', args, chars)).map((page) => page.agents)

  expect((await list({})).flat().map(({ agent_id }) => agent_id)).toEqual(ids)
  expect((await list({ query: 'job 10' })).flat().map(({ agent_id }) => agent_id)).toEqual([ids[10], ...ids.slice(100)])
  expect(await host.call('list_agents', { query: 'no such' })).toMatchObject({ agents: [], text: 'No agents.' })
  expect((await list({ scope: 'definitions', query: 'quoter' })).flat()).toMatchObject(
    Object.keys(agents).map((name) => ({ name })),
  )
  const waited = await host.call('wait_agent', { timeout_seconds: 0 })
  expectWithin(waited, SMALLEST)
  expect(waited.running.length + Number(waited.structured.more_running)).toBe(110)

  world.setSettings({})
  expect((await list({}, USUAL)).map(({ length }) => length)).toEqual([100, 10])
})

test('any notices fit any limit with their verdicts, and each is either carried or counted', () => {
  const text = (most: number) =>
    fc
      .tuple(fc.constantFrom('a', '\n', '"', '\u0001', '😀', '\ud800'), fc.nat(most))
      .map(([unit, times]) => unit.repeat(times))
  const list = fc.array(text(300), { maxLength: 5 })
  const turn = {
    stop_reason: fc.constant('max-tokens' as const),
    output: text(9000),
    structured: text(3000),
    diagnostic: text(4096),
  }
  const check = fc.record({ command: text(2000), passed: fc.boolean(), rounds: fc.nat(4), output: text(4000) })
  const landing = fc.record({
    landed: fc.boolean(),
    commit: fc.constant('0'.repeat(40)),
    into: text(200),
    conflicts: list,
    check,
    reason: text(2000),
  })
  const ids = { notice_id: fc.constant('ntc_0123456789'), agent_id: fc.constant('sa_0123456789') }
  const notice: fc.Arbitrary<Notice> = fc.oneof(
    fc.record({ source: fc.constant('subagent-report' as const), ...ids, output: text(9000) }),
    fc.record({
      source: fc.constant('subagent-settled' as const),
      ...ids,
      ...turn,
      label: text(80),
      provider: fc.constant('spawn'),
      model: text(2000),
      usage: fc.constant({ input_tokens: 20_000_000, output_tokens: 2_000_000, cached_input_tokens: 10_000_000 }),
      earlier_turns: fc.array(fc.record({ message_id: fc.constant('msg_0123456789'), ...turn }), { maxLength: 3 }),
      changed_files: list,
      denied: list,
      branch: fc.constant('subagent/sa_0123456789'),
      check,
      landing: fc.option(landing, { nil: undefined, freq: 2 }),
      notes: list,
    }),
  )
  const request = fc.nat(1000).map((length) => ({
    request_id: 'rq_0123456789_1',
    agent_id: 'sa_0123456789' as const,
    label: '',
    write: `/${'x'.repeat(length)}`,
    reason: '',
  }))
  const property = fc.property(
    fc.array(notice, { minLength: 1, maxLength: 8 }),
    fc.integer({ min: SMALLEST, max: 6000 }),
    fc.array(request, { maxLength: 7 }),
    (notices, chars, requests) => {
      const body = ({ size }: { size: number }) => ({ text: 'x'.repeat(size), structured: { text: 'x'.repeat(size) } })
      const result = resultOf(
        { about: [], size: 5000, body },
        { notices, repeats: [], more: 0, running: [], requests },
        { chars, canLand: true },
      )
      expectWithin(result as Pick<Reply, 'text' | 'structured'>, chars)
      expect(result.notices.length).toBeGreaterThan(0)
      const verdicts = (some: Notice[]) =>
        some.filter(isSettlement).map((each) => [each.check?.passed, each.landing?.landed, each.landing?.check?.passed])
      expect(verdicts(result.structured?.notices as Notice[])).toEqual(
        verdicts(notices.slice(0, result.notices.length)),
      )
      expect(result.notices.length + Number(result.structured?.more_notices ?? 0)).toBe(notices.length)
    },
  )
  fc.assert(property, { seed: 7, numRuns: 100 })
})
