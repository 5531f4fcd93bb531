import { setTimeout } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { Ruts } from '../../src/providers/in-process/ruts.ts'
import { isWrittenCall } from '../../src/providers/in-process/written-call.ts'
import { startChild, tool } from './child.ts'

const TOOLS = ['read_file', 'write_file', 'glob', 'shell', 'web_fetch', 'subagent', 'report']
const JSON_CALL = '{"name": "read_file", "arguments": {"path": "a"}}'
const HERMES = `<tool_call>\n${JSON_CALL}\n</tool_call>`
const fenced = (code) => `\`\`\`json\n${code}\n\`\`\``
const INPUT = { type: 'input', text: 'go' }
const NUDGE = { type: 'nudge', text: 'Stop that.' }
const says = (text) => ({ type: 'assistant', parts: [{ type: 'text', text }] })
const step = (name, input = {}, text = 'same') => [
  { type: 'assistant', parts: [{ type: 'tool-call', id: 'c', name, input: JSON.stringify(input) }] },
  { type: 'tool-result', id: 'c', name, text },
]
const times = (count, entriesOf) => Array.from({ length: count }, (_, index) => entriesOf(index)).flat()

describe('a call written as text', () => {
  test.for([
    HERMES,
    `${HERMES}\nI have read the file.`,
    `<tool_call>\n{"name": "Bash", "arguments": {"command": "echo \`date\`"}}\n</tool_call>`,
    'Reading now.\n<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>',
    '<function=read_file>\n<parameter=path>\n```js\na\n```\n</parameter>\n</function>',
    'Let me look. <tool_call>read_file<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>',
    '<function_calls>\n<invoke name="read_file">\n</invoke>\n</function_calls>',
    JSON_CALL,
    `I need the file.\n\n${JSON.stringify(JSON.parse(JSON_CALL), null, 2)}`,
    `${JSON_CALL}\n${JSON_CALL}`,
    '{"type": "function", "name": "read_file", "parameters": {"path": "a"}}',
    `{"tool_calls": [{"type": "function", "function": ${JSON_CALL}}]}`,
    fenced(JSON_CALL),
    `I'll read it:\r\n${fenced(`[${JSON_CALL}]`)}\r\n`,
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read_file\n```json\n{}\n```<｜tool▁call▁end｜>',
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="read_file">',
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.read_file:0<|tool_call_argument_begin|>{}<|tool_call_end|>',
    `<|python_tag|>${JSON_CALL}`,
    '[TOOL_CALLS]read_file[ARGS]{"path": "a"}',
    '<|start|>assistant<|channel|>commentary to=functions.read_file <|constrain|>json<|message|>{"path":"a"}<|call|>',
    '{"name": "Read", "arguments": {"file_path": "a"}}',
    fenced('{"name": "functions.bash", "arguments": {"command": "ls"}}'),
    'I will read it.\n\n<read_file>\n<path>a</path>\n</read_file>',
    '<shell><command>ls</command></shell>',
    '[read_file(path="a"), read_file(path="b")]',
    '```tool_code\nprint(default_api.read_file(path="a"))\n```',
    'Next:\nread_file({"path": "a"})',
    'shell(command="echo \\"all done\\" (twice)", description=\'Say it twice\')',
    'Bash(command="ls")',
    `\`\`\`\nA block that is never closed.\n${HERMES}`,
  ])('is found in %j', (text) => expect(isWrittenCall(text, TOOLS)).toBe(true))

  test.for([
    'The parser looks for `<tool_call>` and `<function=read_file>`',
    'I fixed the handling of <tool_call> tags around read_file calls.',
    '<tool_call> tags are now stripped.',
    `Qwen writes its calls like this:\n${fenced(HERMES)}`,
    `For example:\n${HERMES}`,
    `I will explain.\n${fenced(JSON_CALL)}\nThat is the whole format.`,
    `The fixture:\n${fenced(JSON_CALL)}`,
    `The log has:\n> ${JSON_CALL}\n> <function=read_file>`,
    `The fixture:\n\n    <function=read_file>\n    </function>\n\nIt passes.`,
    '{"name": "left-pad", "arguments": {}}',
    '{"name": "read_file", "description": "Reads.", "parameters": {}}',
    '{"name": "read_file", "calls": 3}',
    '[]',
    '<report>\n<title>All pass</title>\n</report>',
    '<test_results>\n<passed>3</passed>\n</test_results>',
    '```js\nread_file(name)\n```',
    '```python\nconnect(port=80)\n```',
    'The script now reads:\n\n```python\nread_file(path="a")\n```',
    'read_file(path="a") is what fails (see above)',
    'read_file(path="a") failed on empty files.\n\nThe tests pass (12 of 12)',
    '```python\nTask(name="build", retries=3)\n```',
    '```js\nfetch({"url": "/a"})\n```',
    'The failing line is:\nwrite(data="x")',
    'Line 12 is now:\n\n```python\nglob(pathname="*.py", recursive=True)\n```',
    '<report>\n<command>npm test</command>\n<result>ok</result>\n</report>',
  ])('is not found in %j', (text) => expect(isWrittenCall(text, TOOLS)).toBe(false))

  test.for([
    ['<', 'a_', '>', false],
    ['', '```a\n', '', false],
    ['', '`', '', false],
    ['shell(command="', '\\"', ')', true],
  ] as const)(
    'is decided in a megabyte of %j, %j, on which a pattern could backtrack for ever',
    ([start, piece, end, isCall]) => {
      expect(isWrittenCall(start + piece.repeat(1e6 / piece.length) + end, TOOLS)).toBe(isCall)
    },
  )

  test('gets a nudge, after which the turn goes on', async () => {
    const replies = [HERMES, { calls: [{ name: 'glob', input: { pattern: '*' } }] }, HERMES, HERMES, 'done']
    const child = await startChild(() => replies.shift())
    await child.send('go')
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: 'done' })
    expect(child.requests[1].input).toMatch(/written as text, so nothing was run/)
  })

  test('gets a nudge too where the server said that it had made a call', async () => {
    const frames = [{ choices: [{ delta: { content: HERMES }, finish_reason: 'tool_calls' }] }]
    const replies = [{ frames }, 'done']
    const child = await startChild(() => replies.shift())
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.facts('nudge')).toHaveLength(1)
  })

  test('is an error after two nudges in a row, with a crash in between', async () => {
    const child = await startChild(() => HERMES, { crashed: [INPUT, says(HERMES), NUDGE, says(HERMES)] })
    expect(await child.run()).toEqual({ stopReason: 'error', diagnostic: expect.stringMatching(/as text.*parser/) })
    expect(child.requests).toHaveLength(1)
  })
})

describe('the same call with the same result', () => {
  const verdictOn = (entries) => {
    const verdict = new Ruts([INPUT, ...entries]).check('m', [])
    return verdict?.type ?? verdict?.stopReason
  }
  const testOutput = (n) =>
    `✖ adds (1.${n}ms)\nduration_ms: 4${n}.5\nStart at 13:44:0${n}\nTime: 0.${n} s\n1 failed in ${n}.02 seconds`
  const COMPACTED = { type: 'compacted', summary: 'So far.' }

  test('gets one warning and then a stop, and the next turn starts afresh', async () => {
    const child = await startChild(() => ({ calls: [{ name: 'read_file', input: { path: 'a' } }] }))
    child.world.write('a', 'x')
    const stopped = { stopReason: 'limit', diagnostic: expect.stringMatching(/same call \(read_file\) 10 times/) }
    expect(await child.run('go')).toEqual(stopped)
    expect(child.requests.findIndex(({ input }) => input.includes('same call'))).toBe(5)
    expect(child.facts('nudge')).toHaveLength(1)
    expect(await child.run('again')).toEqual(stopped)
    expect(child.requests).toHaveLength(20)
  })

  test('goes on if the call really waits', async () => {
    const tools = [tool('wait_for_build', () => setTimeout(60, { text: 'Still running.' }))]
    const script = ({ results }) => (results.length < 11 ? { calls: [{ name: 'wait_for_build' }] } : 'done')
    const child = await startChild(script, { tools })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.facts('nudge')).toEqual([])
  })

  test('is still counted after a crash', async () => {
    const read = () => step('missing', {}, 'x')
    const child = await startChild(() => 'done', { crashed: [INPUT, ...times(5, read)] })
    expect(await child.run()).toEqual({ stopReason: 'completed' })
    expect(child.requests[0].input).toContain('5 times')
  })

  test.for([
    ['a cycle of three', times(15, (n) => step(`tool${n % 3}`)), 'nudge'],
    ['a cycle that was warned of', [...times(12, (n) => step(`tool${n % 2}`)), NUDGE], undefined],
    ['a cycle that goes on', times(40, (n) => step(`tool${n % 4}`)), 'limit'],
    ['arguments in another order', times(5, (n) => step('grep', n % 2 ? { a: 1, b: 2 } : { b: 2, a: 1 })), 'nudge'],
    ['a compaction after each', times(10, () => [...step('grep'), COMPACTED]), 'limit'],
    ['a second rut', [...times(5, () => step('grep')), NUDGE, ...times(5, () => step('glob'))], 'nudge'],
    ['an earlier turn', [...times(9, () => step('grep')), INPUT, ...step('grep')], undefined],
    ['results that change', times(30, (n) => step('grep', {}, `${n}`)), undefined],
    ['results that differ in their times', times(10, (n) => step('shell', {}, testOutput(n))), 'limit'],
    ['fewer failures each time', times(30, (n) => step('shell', {}, `${30 - n} specs failed in 2s`)), undefined],
    ['--watch=false', times(5, () => step('shell', { command: 'ng test --watch=false' })), 'nudge'],
    ['--no-watch', times(5, () => step('shell', { command: 'vitest --no-watch' })), 'nudge'],
    ['the same test after each edit', times(30, (n) => [...step('edit_file', { n }), ...step('shell')]), undefined],
    ['waits for agents', times(30, () => step('wait_agent')), undefined],
    ['waits for a job', times(30, () => step('shell', { job: 1, timeout_seconds: 60 })), undefined],
    ['a job of null', times(5, () => step('shell', { command: 'make', job: null })), 'nudge'],
    ['polls with a sleep', times(30, () => [...step('shell', { command: 'sleep 9' }), ...step('grep')]), undefined],
  ])('with %s', ([, entries, verdict]) => expect(verdictOn(entries)).toBe(verdict))

  test('is no wait if it returns at once', () => {
    const ruts = new Ruts()
    for (const entry of times(5, () => step('wait_agent'))) ruts.add(entry, Infinity)
    expect(ruts.check('m', [])).toMatchObject({ type: 'nudge' })
  })
})
