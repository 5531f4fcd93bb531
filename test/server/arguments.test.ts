import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readArguments, readArgumentsStrictly } from '../../src/runtime/contract/call-arguments.ts'
import { allowsTool, combineFilters, namesTool, type ToolFilter } from '../../src/runtime/contract/tool-filter.ts'
import { inOurNames, toolCalled } from '../../src/runtime/contract/tool-spellings.ts'
import { coerce } from '../../src/runtime/util/coerce.ts'
import { builtInTools } from '../../src/tools/catalog.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { createStage, expectWithin } from './stage.ts'

const [text, whole] = [{ type: 'string' }, { type: 'integer' }]
const list = (items: object) => ({ type: 'array', items })

describe('a value', () => {
  const row = { type: 'object', properties: { row_id: whole, note: text }, required: ['row_id'] }
  test.each([
    [' True', { type: 'boolean' }, true],
    ['-10', whole, -10],
    ['["1", 2]', list(whole), [1, 2]],
    ['[slug]/a.ts', list(text), ['[slug]/a.ts']],
    ['10', list(text), ['10']],
    ['Read Only', { enum: ['read-only', 'full'] }, 'read-only'],
    ['3', { anyOf: [whole, { type: 'null' }] }, 3],
    ['{"rowId": "3", "note": null}', { $ref: '#/$defs/row', $defs: { row } }, { row_id: 3 }],
  ])('%j becomes what %j asks for', (value, schema, meant) => expect(coerce(value, schema, schema)).toEqual(meant))

  test.each([
    ['10', { type: ['integer', 'string'] }],
    ['{"a": 1}', text],
    ['true', {}],
    ['1.5', whole],
    ['007', whole],
    ['12345678901234567890', whole],
    ['yes', { type: 'boolean' }],
    ["['a', 'b']", list(text)],
    ['ab', { enum: ['a_b', 'a-b'] }],
    [{ row_id: 1, Note: 'as it is' }, row],
    ['1', { $ref: '#' }],
  ])('%j stays as it is under %j', (value, schema) => expect(coerce(value, schema, schema)).toEqual(value))

  test('that a schema allows is never changed', () => {
    const schemaOf = (value: unknown): object => {
      if (Array.isArray(value)) return list({ anyOf: [whole, ...value.map(schemaOf)] })
      if (value === null || typeof value !== 'object')
        return { type: ['boolean', value === null ? 'null' : typeof value] }
      const properties = Object.fromEntries(Object.entries(value).map(([key, each]) => [key, schemaOf(each)]))
      return { type: 'object', properties, additionalProperties: false }
    }
    const isKept = (value: unknown) => {
      expect(coerce(value, schemaOf(value), {})).toEqual(value)
    }
    fc.assert(fc.property(fc.jsonValue(), isKept), { seed: 1, numRuns: 300 })
  })
})

describe("a host's arguments", () => {
  const read = (name: string, input: unknown) =>
    readArguments(builtInTools(undefined).find((tool) => tool.name === name).accepts, input)

  test.each([
    [
      'subagent',
      { message: 'p', agent_type: 'a', reasoning_effort: 'xhigh' },
      { prompt: 'p', agent: 'a', effort: 'max' },
    ],
    ['subagent', { isolation: 'worktree', worktree: 'true' }, { worktree: true }],
    ['subagent', { readonly: 'true', mode: 'background' }, { sandbox: 'read-only', run_in_background: true }],
    [
      'subagent',
      { denyTools: 'Bash, Write', allowedTools: 'grep' },
      { deny_tools: ['Bash', 'Write'], tools: ['grep'] },
    ],
    ['subagent', { isolation: '', nothing: null, wait_for_previous: true, Check: '' }, { check: '' }],
    ['send_message', { to: 'sa_1', message: 'm', summary: 's' }, { agent_id: 'sa_1', message: 'm' }],
    ['wait_agent', { targets: ['sa_1'], timeout_ms: 500 }, { agent_ids: ['sa_1'], timeout_seconds: 0.5 }],
    ['wait_agent', { agent_id: 'sa_1', timeout: '30000' }, { agent_ids: ['sa_1'], timeout_seconds: 30 }],
    ['wait_agent', { timeout: 30 }, { timeout_seconds: 30 }],
    ['read_agent', JSON.stringify(JSON.stringify({ agentId: 'sa_1', cursor: 5 })), { agent_id: 'sa_1', cursor: '5' }],
    [
      'subagent',
      { attachments: 'a.png', model_id: 'a/b', thinkingLevel: 'HIGH' },
      { files: ['a.png'], model: 'a/b', effort: 'high' },
    ],
    ['subagent', { files: '["a.png"]', model: 'inherit', effort: 'auto' }, { files: ['a.png'] }],
    [
      'send_message',
      { filePaths: ['a'], modelName: 'a/b', Effort: 'Low' },
      { files: ['a'], model: 'a/b', effort: 'low' },
    ],
    ['wait_agent', { timeout: 1800 }, { timeout_seconds: 1800 }],
    ['wait_agent', { timeout: 5000 }, { timeout_seconds: 5 }],
    ['report', { arguments: '{"message": "m"}' }, { output: 'm' }],
    ['report', { question: 'Which?' }, { output: 'Which?', wait: true }],
    ['report', { message: 'Which?', question: 'true' }, { output: 'Which?', wait: true }],
    ['report', { output: 'm', question: '', blocking: false }, { output: 'm', wait: false }],
    ['send_message', { answer: 'm', deliverAs: 'steer' }, { message: 'm', steer: true }],
    ['list_agents', { order: 'DESC' }, { order: 'newest' }],
    ['list_agents', { sort: 'oldest first' }, { order: 'oldest' }],
  ])('%s %j are understood', (name, input, value) => expect(read(name, input)).toEqual({ value, unknown: [] }))

  test.each([
    ['subagent', { task: 'A label', prompt: 'p' }, { prompt: 'p' }, 'task'],
    ['subagent', { name: 'a', title: 'b' }, { description: 'a' }, 'title'],
    ['subagent', { schema: 'v1' }, {}, 'schema'],
    ['subagent', { attachments: [{ uri: 'a' }] }, {}, 'attachments'],
    ['subagent', { reasoning_effort: 'deep' }, {}, 'reasoning_effort'],
    ['send_message', { id: 'call_1', agent_id: 'sa_1' }, { agent_id: 'sa_1' }, 'id'],
    ['wait_agent', { timeout: 60_000, timeout_seconds: 5 }, { timeout_seconds: 5 }, 'timeout'],
    ['wait_agent', { timeout: 3000 }, {}, 'timeout'],
    ['send_message', { message: 'm', mode: 'urgent' }, { message: 'm' }, 'mode'],
    ['list_agents', { sort: 'label' }, {}, 'sort'],
    ['list_agents', { filter: { status: 'ready' } }, {}, 'filter'],
  ])('%s %j, which the first release ran, still run, and the odd one is named', (name, input, value, odd) =>
    expect(read(name, input)).toEqual({ value, unknown: [odd] }),
  )

  test.each([
    ['subagent', { isolation: 'worktree', worktree: false }, /worktree and isolation both set worktree/],
    ['subagent', { readonly: true, sandbox: 'workspace-write' }, /disagree/],
    ['subagent', { deny_tools: [], disallowedTools: ['shell'] }, /disagree/],
    ['subagent', { isolation: 'remote' }, /can only be "worktree" or "none"/],
    ['land_agent', { dry_run: true }, /dry_run is not possible/],
    ['list_agents', [], /not a JSON object/],
  ])('%s %j are refused', (name, input, problem) => expect(read(name, input).problem).toMatch(problem))

  test('reach the child over MCP, and those that are unknown are named in both forms of any result', async () => {
    const { host, world } = await createStage({ settings: { limits: { resultChars: 1000 } } })
    const send = (name: string, given: unknown) => host.client.callTool({ name, arguments: given })
    const start = { prompt: 'go', subagent_type: 'Explore', tools: 'Read, Grep, Bash', disallowedTools: 'Bash' }

    const started = await host.call('Task', { ...start, output_schema: '{}', max_turns: 3 })
    const { agent_id, result } = started
    expect(result).toMatchObject({ stop_reason: 'completed', notes: [expect.stringContaining('a read-only one ran')] })
    expect(world.model.requests[0].tools.toSorted()).toEqual(['grep', 'read_file', 'report', 'structured_output'])
    expect(world.events(agent_id)).toContainEqual(expect.objectContaining({ type: 'rights', sandbox: 'read-only' }))
    expect(started.structured.notes).toEqual([expect.stringContaining('"max_turns"')])

    const odd = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`odd\n${n}`.repeat(50), 1]))
    for (const name of ['read_agent', 'interrupt_agent', 'wait_agent', 'list_agents']) {
      const reply = await host.call(name, { ...odd, agent_id })
      expect(reply.structured.notes).toEqual([expect.stringMatching(/"odd\\n0.* and 4[56] more/)])
      expect(reply.text).toContain(reply.structured.notes[0])
      expectWithin(reply, 1000)
    }
    expect((await host.call('subagent', { promt: 'go' })).text).toMatch(/^INVALID_ARGUMENT: prompt.*\nNote: .*"promt"/)
    expect((await send('read_agent', JSON.stringify({ agent_id }))).structuredContent.text).toBe('re: go')
    expect((await send('list_agents', null)).structuredContent.agents).toHaveLength(1)
  })
})

describe("an MCP tool's arguments", () => {
  const read = (inputSchema: object, input: object) => readArgumentsStrictly({ name: 'mcp__a__b', inputSchema }, input)

  test('pass as they are where its schema takes other names', () => {
    const input = { Path: 'a', description: 'b', input: null }
    for (const schema of [{}, { properties: { path: text }, additionalProperties: true }])
      expect(read(schema, input)).toEqual({ value: input, unknown: [] })
  })

  test('have no remarks, since a description may be the content', () => {
    expect(read({ properties: { body: text } }, { description: 'b' }).problem).toMatch(/"description".*: body\./)
  })
})

describe("a tool's name", () => {
  test.each([
    ['functions.read_file', 'read_file'],
    ['grep<|channel|>commentary', 'grep'],
    ['ReadFile', 'read_file'],
    ['view', 'view'],
    ['MultiEdit', 'edit_file'],
    ['Bash', undefined],
  ])('%s in a call is %s', (called, tool) =>
    expect(toolCalled(called, ['read_file', 'edit_file', 'grep', 'view'])).toBe(tool),
  )

  test("in a list is translated, unless it is a tool's own", () => {
    const known = ['shell', 'grep', 'glob', 'search']
    expect(inOurNames(['Bash', 'search', 'mcp__a__*', 'Peruse'], known)).toEqual([
      'shell',
      'search',
      'mcp__a',
      'Peruse',
    ])
  })
})

test('filters with patterns combine into none that allows more than one of them', () => {
  const nameOf = (...parts: string[]) =>
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 4 }).map((each) => `mcp__s__${each.join('')}`)
  const entries = fc.array(fc.oneof(nameOf('a', 'b', '*'), fc.constant('mcp__s')), { maxLength: 3 })
  const filter = fc.record({ allow: entries, deny: entries }, { requiredKeys: [] })
  const holds = (filters: ToolFilter[], pattern: string, tool: string) => {
    expect(namesTool(pattern, tool)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(tool))
    const allowing = filters.filter((each) => allowsTool(each, tool))
    expect(allowsTool(combineFilters(...filters), tool) && allowing.length < filters.length).toBe(false)
  }
  fc.assert(fc.property(fc.array(filter, { maxLength: 3 }), nameOf('a', 'b', '*'), nameOf('a', 'b'), holds), {
    seed: 1,
    numRuns: 1000,
  })
})

describe("a child's calls", () => {
  async function run(calls: [string, unknown][], start: object = {}) {
    const world = await createWorld({
      script: ({ results }) => {
        const [name, input] = calls[results.length] ?? []
        return name ? { calls: [{ name, input }] } : 'done'
      },
    })
    world.write('list.txt', 'red\nGreen\nblue\n')
    for (const folder of ['out', 'web/out']) world.write(`${folder}/a.txt`, '')
    const settlement = await (await (await world.runtime()).start({ prompt: 'Go', ...start })).result
    const at = (path: string) => join(world.workspace, path)
    return { settlement, results: world.model.requests.at(-1).results, at }
  }

  test("run in other programs' spellings", async () => {
    const { results, at, settlement } = await run([
      ['view', { path: 'list.txt', view_range: '[2, 2]' }],
      ['Grep', { pattern: 'green', '-i': 'true', '-n': true, '-A': 1, include: '*.txt', output_mode: 'content' }],
      ['Glob', JSON.stringify(JSON.stringify({ pattern: '**/*.txt', dir_path: 'web' }))],
      ['Edit', { filePath: 'list.txt', oldString: 'red\n', new_string: '' }],
      ['Bash', { command: ['bash', '-c', 'rm -r out'], workdir: 'web', description: 'Cleans', timeout: 120_000 }],
    ])
    expect(results.slice(0, 3)).toEqual([
      expect.stringMatching(/^\s*2\sGreen(?!.*blue)/s),
      expect.stringMatching(/Green.*blue/s),
      join('web', 'out', 'a.txt'),
    ])
    expect(readFileSync(at('list.txt'), 'utf8')).toBe('Green\nblue\n')
    needs('a POSIX shell')
    expect([existsSync(at('out')), existsSync(at('web/out'))]).toEqual([true, false])
    expect(settlement.denied).toBeUndefined()
  })

  test('do not run with an unknown argument or two that disagree, and are told the right ones', async () => {
    const { results, at } = await run([
      ['shell', { command: 'rm -r out', within: 'web' }],
      ['write_file', { path: 'list.txt', content: 'x', append: true }],
      ['write_file', { path: 'list.txt', file_path: 'other.txt', content: 'x' }],
      ['subagent', { prompt: 'Go', max_turns: 1 }],
    ])
    expect(results).toEqual([
      expect.stringMatching(/Not run.*"within".*command, cwd, timeout_seconds/),
      expect.stringMatching(/Not run.*"append".*path, content/),
      expect.stringMatching(/Not run.*"file_path".*path, content/),
      expect.stringMatching(/^INVALID_ARGUMENT: Not run.*"max_turns".*prompt, description/),
    ])
    expect([existsSync(at('out')), readFileSync(at('list.txt'), 'utf8')]).toEqual([true, 'red\nGreen\nblue\n'])
  })

  test('find no way round a filter in another spelling', async () => {
    const { settlement, at } = await run([['Bash', { command: 'rm -r out' }]], { denyTools: ['shell'] })
    expect(settlement.denied).toEqual(['shell: not allowed by the tool filter'])
    expect(existsSync(at('out'))).toBe(true)
  })

  test.each([
    [{ denyTools: ['Read'] }, { attachments: 'list.txt' }, /^UNAUTHORIZED: .*no read_file tool/],
    [{ denyTools: ['Bash'] }, { allowedTools: 'Grep, run_shell_command' }, /^UNAUTHORIZED: tools names "shell"/],
    [{ denyTools: ['Bash'] }, { Check: 'true' }, /^UNAUTHORIZED: .*no shell tool/],
    [{ sandbox: 'read-only' }, { sandbox_mode: 'workspace_write' }, /^UNAUTHORIZED: .*wider/],
    [{ cwd: 'web' }, { workdir: '../out' }, /^UNAUTHORIZED: cwd .*outside/],
    [{}, { model_id: 'openai/m' }, /^UNAUTHORIZED: .*not enabled/],
    [{ denyTools: ['Task'] }, {}, /"subagent" is not allowed for you/],
  ])('under %j cannot start a child with %j', async (start, more, refusal) => {
    const { results } = await run([['Task', { message: 'Go on', ...more }]], start)
    expect(results).toEqual([expect.stringMatching(refusal)])
  })

  test('hand in a structured value in the types of its schema, which ends the turn', async () => {
    const outputSchema = { properties: { count: whole, id: text, tags: list(text) }, required: ['count'] }
    const { settlement, results } = await run([['StructuredOutput', { Count: '2', id: '2', tags: 'a' }]], {
      outputSchema,
    })
    expect(settlement.structured).toEqual({ count: 2, id: '2', tags: ['a'] })
    expect(results).toEqual([])
  })
})
