import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { Agent } from '../../src/runtime/store/agent.ts'
import { RunningTurn } from '../../src/runtime/engine/turn.ts'
import { gate } from '../support/gate.ts'
import { around, startChild, tool } from './child.ts'

const calling =
  (...calls) =>
  ({ results }) =>
    results.length > 0 ? 'done' : { calls }
const write = (content) => ({ name: 'write_file', input: { path: 'a', content } })
const READ = { name: 'read_file', input: { path: 'a' } }
const COMPLETED = { stopReason: 'completed' }
const texts = ({ messages }) => messages.map(({ text }) => text)

describe('a turn', () => {
  test('sends each input once, under a system prompt of directory, instructions and persona', async () => {
    const child = await startChild(({ input }) => `re: ${input}`, { start: { persona: 'Be terse.' } })
    await child.run('one')
    await child.run('two')
    expect(texts(child.requests[1])).toEqual(['one', 're: one', 'two'])
    expect(child.requests[1].system).toContain(child.cwd)
    expect(child.requests[1].system).toMatch(/This scope is fixed.*\n\nBe terse\.$/s)
  })

  test('makes no request that the budget forbids', async () => {
    const child = await startChild(() => ({ calls: [READ] }), { settings: { limits: { maxStepsPerTurn: 2 } } })
    expect((await child.run('go')).stopReason).toBe('limit')
    expect(child.requests).toHaveLength(2)
  })

  test('stops offering a tool that was withdrawn', async () => {
    const tools = [tool('once', async () => (child.withdraw(), { text: 'gone' }))]
    const child = await startChild(calling({ name: 'once' }), { tools })
    await child.run('go')
    expect(child.requests.map(({ tools }) => tools.includes('once'))).toEqual([true, false])
  })

  test('sends no blank text and no half of a character', async () => {
    const child = await startChild(
      ({ results }) => (results.length > 0 ? 'ok' : { text: '\n', calls: [{ name: 'quiet' }] }),
      {
        model: 'anthropic/claude',
        tools: [tool('quiet', async () => ({ text: '', isError: true }))],
        start: { persona: 'half \udc00, whole 😀, spelled \\ud83d' },
      },
    )
    await child.run('cut \ud83d')
    expect(texts(child.requests[1])).toEqual(['cut \ufffd', '', '(empty)'])
    expect(child.requests[1].system).toContain('half \ufffd, whole 😀, spelled \\ud83d')
    expect(child.requests[1].body.messages[1].content).toMatchObject([{ type: 'tool_use' }])
  })
})

describe('tool calls', () => {
  test('delegations run at once without a slot, and their results keep the order of the calls', async () => {
    const second = gate()
    const delegate = async ({ n }) => {
      if (n === 1) await second.pass().then(() => new Promise(setImmediate))
      else second.open()
      return { text: `${n} with ${child.slots} slots` }
    }
    const child = await startChild(
      calling({ name: 'delegate', input: { n: 1 } }, write('x'), { name: 'delegate', input: { n: 2 } }),
      { tools: [tool('delegate', delegate, false)] },
    )
    await child.run('go')
    expect(child.facts('tool-result').at(-1).text).toBe('1 with 0 slots')
    expect(child.requests[1].results).toEqual(['1 with 0 slots', expect.any(String), '2 with 0 slots'])
  })

  test('reads and writes of files keep their order', async () => {
    const edit = { name: 'edit_file', input: { path: 'a', old_text: 'first', new_text: 'second' } }
    const child = await startChild(calling(write('first'), READ, edit, READ))
    await child.run('go')
    expect(child.requests[1].results[1]).toContain('first')
    expect(child.requests[1].results[3]).toContain('second')
  })

  test('a call is on disk before its side effect, and a read waits for no disk', async () => {
    const replies = [{ calls: [READ] }, { calls: [write('x')] }, 'done']
    const child = await startChild(() => replies.shift())
    const seen = []
    around(RunningTurn.prototype, 'sync', async (sync) => {
      await sync()
      seen.push([child.log().at(-1).parts[0].name, existsSync(join(child.cwd, 'a'))])
    })
    await child.run('go')
    expect(seen).toEqual([['write_file', false]])
  })

  test('notices count as sent only once their result is logged', async () => {
    const sent = vi.fn(() => child.log().at(-1).notices)
    const child = await startChild(calling({ name: 'wait' }), {
      tools: [tool('wait', async () => ({ text: 'news', notices: ['ntc_1'], sent }))],
    })
    await child.run('go')
    expect(sent).toHaveBeenCalledExactlyOnceWith(true)
    expect(sent).toHaveReturnedWith(['ntc_1'])

    around(Agent.prototype, 'record', (record, event) => {
      if (event.type === 'tool-result') throw new Error('log damaged')
      record(event)
    })
    expect(await child.run('again')).toEqual({ stopReason: 'error', diagnostic: 'log damaged' })
    expect(sent).toHaveBeenLastCalledWith(false)
  })

  test('malformed arguments, an unknown tool and a tool that throws each go back as an error', async () => {
    const calls = [
      { ...READ, input: '{"path":' },
      { ...READ, input: '[1]' },
      { name: 'x.y z' },
      { name: 'boom', input: '' },
    ]
    const child = await startChild(calling(...calls), {
      tools: [tool('boom', () => Promise.reject(new Error('bang')))],
    })
    expect(await child.run('go')).toEqual(COMPLETED)
    const { results, messages } = child.requests[1]
    expect(results.join('\n')).toMatch(/not valid JSON.*\n.*not a JSON object.*\n.*no tool named.*read_file.*\n.*bang/)
    expect(messages[1].calls[0].input).toEqual({ malformed_arguments: '{"path":' })
    expect(messages[1].calls[2].name).toBe('x_y_z')
    expect(child.facts('tool-result').every(({ isError }) => isError)).toBe(true)
    expect(child.facts('denied')).toEqual([])
  })

  test('calls that share an id each get their own result', async () => {
    const part = (n) => ({ functionCall: { id: 'same', name: 'echo', args: { n } } })
    const frames = [{ candidates: [{ content: { parts: [part(1), part(2)] } }] }]
    const child = await startChild(({ results }) => (results.length > 0 ? 'ok' : { frames }), {
      model: 'google/m',
      tools: [tool('echo', async ({ n }) => ({ text: String(n) }))],
    })
    await child.run('go')
    expect(child.requests[1].results).toEqual(['1', '2'])
  })

  test('a filter hides a tool, blocks its call and records the refusal', async () => {
    const child = await startChild(calling(write('x')), { start: { tools: ['grep'] } })
    await child.run('go')
    expect(child.requests[0].tools).toEqual(['report', 'grep'])
    expect(child.requests[1].results[0]).toContain('not allowed')
    expect(child.facts('denied')).toMatchObject([{ what: expect.stringContaining('write_file') }])
    expect(existsSync(join(child.cwd, 'a'))).toBe(false)
  })

  test('an interrupt answers every call and starts no further one', async () => {
    const stop = async (_, { signal }) => {
      await child.interrupt()
      signal.throwIfAborted()
    }
    const child = await startChild(calling({ name: 'stop' }, write('x')), { tools: [tool('stop', stop)] })
    expect((await child.run('go')).stopReason).toBe('aborted')
    expect(Object.fromEntries(child.facts('tool-result').map(({ name, text }) => [name, text]))).toEqual({
      stop: expect.stringContaining('stopped during this call'),
      write_file: expect.stringContaining('Not run'),
    })
    expect(child.requests).toHaveLength(1)
  })
})

describe('structured output', () => {
  const schema = { type: 'object', properties: { n: { type: 'number' } } }
  const give = (n) => ({ calls: [{ name: 'structured_output', input: { n } }] })

  test('passes any filter, lets the model retry, ends the turn and binds no follow-up', async () => {
    const replies = [give('x'), give(1), 'plain']
    const child = await startChild(() => replies.shift(), { start: { tools: [], outputSchema: schema } })
    expect(await child.run('go')).toEqual(COMPLETED)
    expect(child.requests).toHaveLength(2)
    expect(child.requests[0].body.tools).toMatchObject([
      { function: { name: 'report' } },
      { function: { name: 'structured_output', parameters: schema } },
    ])
    expect(child.requests[0].system).toContain('structured_output')
    expect(child.requests[1].results[0]).toMatch(/n must be number/)

    await child.run('more')
    expect(child.requests[2].tools).toEqual(['report'])
    expect(child.requests[2].system).not.toContain('structured_output')
  })

  test('leaves a missing value for the runtime to judge', async () => {
    const child = await startChild(() => 'plain', { start: { outputSchema: schema } })
    expect(await child.run('go')).toEqual({
      stopReason: 'error',
      diagnostic: expect.stringContaining('without a value'),
    })
    expect(child.facts('turn-ended')).toMatchObject([COMPLETED])
  })

  test('offers every array with items, which OpenAI insists on', async () => {
    const typed = { type: 'array', items: { type: 'string' } }
    const shape = (more) => ({
      type: 'object',
      properties: { type: typed, rows: { type: 'array', items: { type: ['array', 'null'], ...more } } },
    })
    const child = await startChild(() => give(1), { start: { outputSchema: shape({}) } })
    expect(await child.run('go')).toEqual(COMPLETED)
    expect(child.requests[0].body.tools.at(-1).function.parameters).toEqual(shape({ items: {} }))
  })

  test('offers a schema with alternatives at its root in a form that APIs take, and still enforces it', async () => {
    const anyOf = [
      { ...schema, required: ['n'] },
      { properties: { why: { type: 'string' } }, required: ['why'] },
    ]
    const replies = [give(undefined), give(1)]
    const child = await startChild(() => replies.shift(), { start: { outputSchema: { type: 'object', anyOf } } })
    expect(await child.run('go')).toEqual(COMPLETED)
    const { parameters, description } = child.requests[0].body.tools.at(-1).function
    expect(parameters).toEqual({ type: 'object', properties: { n: { type: 'number' }, why: { type: 'string' } } })
    expect(description).toContain('"required":["why"]')
    expect(child.requests[1].results[0]).toContain('does not fit')
  })
})

describe('after a crash', () => {
  const input = { type: 'input', text: 'go' }
  const assistant = (...parts) => ({ type: 'assistant', model: 'compatible/m', parts })
  const call = (id, name = 'write_file') => ({ type: 'tool-call', id, name, input: '{"path":"a","content":"x"}' })
  const result = (id, name = 'write_file') => ({ type: 'tool-result', id, name, text: 'ok' })
  const inFlight = [input, assistant(call('a'), call('b')), result('b')]

  test('a call in flight is answered "outcome unknown" and not repeated', async () => {
    const child = await startChild(() => 'done', { crashed: inFlight })
    expect(await child.run()).toEqual(COMPLETED)
    expect(child.requests[0].results).toEqual([expect.stringMatching(/^Outcome unknown/), 'ok'])
    expect(child.facts('tool-result').map(({ id }) => id)).toEqual(['b', 'a'])
    expect(existsSync(join(child.cwd, 'a'))).toBe(false)
  })

  test('a call of a turn that was never resumed still has a result in the next', async () => {
    const child = await startChild(() => 'done', { crashed: [...inFlight, { type: 'input', text: 'next' }] })
    await child.run()
    expect(child.requests[0].messages.map(({ role }) => role[0]).join('')).toBe('uattau')
  })

  test.for([
    ['a final answer', [input, assistant({ type: 'text', text: 'done' })], 0],
    ['a structured value', [input, assistant(call('a', 'structured_output')), result('a', 'structured_output')], 0],
    ["only an earlier turn's answer", [input, assistant({ type: 'text', text: 'done' }), input], 1],
  ])('a turn with %s asks the model only if it must', async ([, crashed, requests]) => {
    const child = await startChild(() => 'again', { crashed })
    expect(await child.run()).toEqual(COMPLETED)
    expect(child.requests).toHaveLength(requests)
  })

  test('partial text is not taken for a final answer', async () => {
    const first = await startChild(() => ({ text: 'half', finish: 'length' }))
    await first.run('go')
    const child = await startChild(() => 'unused', { crashed: [input, ...first.facts('assistant')] })
    expect((await child.run()).stopReason).toBe('error')
  })
})
