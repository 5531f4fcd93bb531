import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { parseAgentFile } from '../../src/config/agent-files/definition.ts'
import { AgentFileError } from '../../src/runtime/util/front-matter.ts'
import { allowsTool } from '../../src/runtime/contract/tool-filter.ts'
import { createWorld } from '../support/world.ts'

const FILE_TOOLS = ['read_file', 'write_file', 'edit_file', 'glob', 'grep', 'shell']
const file = (header: string) => `---\n${header}\n---\nYou are careful.\n`

function toolsIn(text: string, dialect = 'claude') {
  const { tools, denyTools } = parseAgentFile(text, dialect, 'a').definition
  return FILE_TOOLS.filter((tool) => allowsTool({ allow: tools, deny: denyTools }, tool))
}

describe('a header that is not valid YAML keeps its tool limit', () => {
  test.each([
    ['a colon in the description', 'description: Use when: tests fail\ntools: Read, Grep'],
    [
      'dialogue on unindented lines',
      'description: Helps.\n\nContext: a bug\nuser: "fix it"\ncolor: red\ntools: Read, Grep',
    ],
    ['indented dialogue', 'description: Helps: so\n  user: "fix it"\n  assistant: "yes"\ntools: [Read, Grep]'],
    ['a limit indented by mistake', 'description: Helps.\n  tools: Read, Grep'],
    ['a limit indented under any other value', 'effort: high\n  tools: Read, Grep'],
    ['a comment in a broken list', 'tools:\n\t- Read # or Bash\n  - Grep'],
    ['no space after the colons', 'name:a\ntools:Read,Grep'],
    ['a no-break space', 'name: a\ntools:\u00a0Read,\u00a0Grep'],
    ['a list indented with tabs', 'description: a: b\ntools:\n\t- Read\n\t- Grep'],
    ['an unclosed bracket', 'name: a\ntools: [Read, Grep'],
    ['other letter case and spacing', 'Description: a: b\nTOOLS : read ,  GREP  '],
    ['a comment that names a tool', 'description: a: b\ntools: Read, Grep # not Bash'],
  ])('%s', (_, header) => expect(toolsIn(file(header))).toEqual(['read_file', 'grep']))
})

test.each([
  ['claude', 'tools: *', FILE_TOOLS],
  ['claude', 'name: a', FILE_TOOLS],
  ['claude', 'tools: All tools', FILE_TOOLS],
  ['claude', 'tools: Read, all context7 tools', ['read_file']],
  ['claude', 'tools: Read, Bash(git commit --no-verify, -m)', ['read_file']],
  ['claude', 'tools: Read\nsteps:\n  - plan it', ['read_file']],
  ['opencode', 'tools:\n  "ed*": false\n  "bas?": false', ['read_file', 'glob', 'grep']],
  ['claude', 'tools: []', []],
  ['claude', 'tools:', []],
  ['claude', 'tools: Read, Bash(git log:*, echo $(x) Write)', ['read_file']],
  ['claude', 'tools: Bash(*), Edit', ['edit_file', 'shell']],
  ['claude', 'disallowedTools: Write, Edit, Bash(rm:*)', ['read_file', 'glob', 'grep']],
  ['claude', 'tools: Read, Write\ndisallowed-tools: Write', ['read_file']],
  ['claude', 'tools: Read, Write\ndeny_tools: Write', ['read_file']],
  ['claude', 'tools:\n  Read: true', ['read_file']],
  ['claude', 'tools: codebase, edit/editFiles', ['read_file', 'write_file', 'edit_file', 'glob', 'grep']],
  ['copilot', "tools: ['read', 'edit', 'github/*']", ['read_file', 'write_file', 'edit_file']],
  ['copilot', "tools: ['*']", FILE_TOOLS],
  ['gemini', 'tools: [read_file, run_shell_command, replace]', ['read_file', 'edit_file', 'shell']],
  ['opencode', 'tools:\n  edit: false\n  bash: False', ['read_file', 'glob', 'grep']],
  ['opencode', 'tools:\n  "*": false\n  read: true', ['read_file']],
  ['opencode', 'permission:\n  edit: ask\n  bash:\n    "*": allow\n    "rm *": deny', ['read_file', 'glob', 'grep']],
  ['opencode', 'permissions:\n  - action: shell\n    resource: "*"\n    effect: deny', FILE_TOOLS.slice(0, -1)],
])('%s %j gives the tools that it names', (dialect, header, tools) => {
  expect(toolsIn(file(header), dialect)).toEqual(tools)
})

test.each([
  ['no header', 'You are careful.', /no header/],
  ['a header that is never closed', '\n---\ntools: Read\nYou are', /line 2 is never closed/],
  ['a header closed by a rule in the prompt', '---\ntools: Read\nYou are.\n\n---\nMore.', /"tools" at line 2/],
  ['a header cut short by a rule', '---\ndescription: a\n---\nb\ntools: Read\n---\nYou are.', /line 3 ends the header/],
  [
    'a read-only flag behind a rule',
    '---\ndescription: a\n---\nreadonly: true\n---\nYou are.',
    /before its "readonly"/,
  ],
  ['an exception in words', file('tools: All tools except Edit, Write'), /exceptions/],
  ['an exception by a mark', file('tools: "*, !Bash"'), /exceptions/],
  ['a remark that names a tool', file('tools: Read, Grep - no Bash'), /exceptions/],
  ['an endless tool list', file(`tools: ${'a,'.repeat(1001)}`), /over 1000 tools/],
  [
    'an agent hidden from models',
    file('description: a: b\ndisable-model-invocation: true'),
    /disable-model-invocation/,
  ],
  ['two tool lists', file('tools: Read\nTools: Bash'), /twice/],
  ['a tool list of another shape', file('tools: 3'), /not understood/],
  ['an unclear read-only flag', file('readonly: mostly'), /neither true nor false/],
  ['a disabled agent', file('disable: true'), /disabled/],
])('%s is reported, not loaded', (_, text, message) => {
  expect(() => parseAgentFile(text, 'claude', 'a')).toThrow(message)
})

test.each([
  ['claude', 'disallowedTools: mcp__my_hub__delete_*', false],
  ['claude', 'disallowedTools: mcp__my*', false],
  ['claude', 'disallowedTools: mcp__other__delete_*', true],
  ['copilot', 'disallowedTools: my_hub/delete*', false],
  ['gemini', 'disallowedTools: mcp_my_hub_delete_repo', false],
  ['opencode', 'tools:\n  my_hub_delete_repo: false', false],
  ['opencode', 'tools:\n  my_hub_delete_*: false', false],
  ['opencode', 'permission:\n  "my*": ask', false],
  ['opencode', 'tools:\n  my_hub_list_repos: false\n  other_*: false', true],
  ['claude', 'tools: mcp__my_hub__*', true],
  ['claude', 'tools: mcp__my_hub__list_*', false],
  ['claude', 'tools: mcp__my_hub__delete_*', true],
  ['claude', 'disallowedTools: mcp__my_hub__list_*', true],
  ['claude', 'disallowedTools: mcp__my_hub__del?te_*', false],
  ['claude', 'disallowedTools: mcp__*__delete_*', false],
])('%s %j decides on an MCP tool as it says', (dialect, header, allowed) => {
  const { tools, denyTools } = parseAgentFile(file(header), dialect, 'a').definition
  expect(allowsTool({ allow: tools, deny: denyTools }, 'mcp__my_hub__delete_repo')).toBe(allowed)
})

test.each([
  ['copilot', 'tools: [my_hub, other]', { tools: ['mcp__my_hub'] }],
  ['gemini', 'tools: [mcp_my_hub_list_repos, read_file]', { tools: ['mcp__my_hub__list_repos', 'read_file'] }],
  ['opencode', 'tools:\n  my_hub_delete_*: false', { denyTools: ['mcp__my_hub__delete_*'], notes: [] }],
  ['claude', 'tools: my_hub', { tools: [] }],
])("%s %j finds the user's servers as its own program does", (dialect, header, expected) => {
  expect(parseAgentFile(file(header), dialect, 'a', ['my_hub', 'read']).definition).toMatchObject(expected)
})

test.each([
  ['copilot', "tools: ['search']", ['read_file', 'glob', 'grep']],
  ['copilot', "tools: ['edit/createFile']", ['read_file', 'write_file']],
  ['copilot', "tools: ['web/fetch']", ['web_fetch']],
  ['copilot', 'tools: [search]\ndisallowedTools: [read]', ['glob', 'grep']],
  ['claude', 'tools: Grep, Edit', ['edit_file', 'grep']],
  ['claude', 'tools: WebFetch, Skill', ['web_fetch', 'skill']],
  ['opencode', 'tools:\n  "*": false\n  webfetch: true', ['web_fetch']],
])('%s %j can read, fetch and use skills as it does in its own program', (dialect, header, expected) => {
  const { tools, denyTools } = parseAgentFile(file(header), dialect, 'a').definition
  const all = [...FILE_TOOLS, 'web_fetch', 'skill']
  expect(all.filter((tool) => allowsTool({ allow: tools, deny: denyTools }, tool))).toEqual(expected)
})

test.each([
  ['opencode', 'permission:\n  bash:\n    "shutdown *": deny', /shell \(bash: some uses are denied/],
  ['opencode', 'permission:\n  edit: ask', /edit_file, write_file \(edit: it needs approval/],
  ['opencode', 'permission: ask', /read_file, .*shell.*it needs approval/],
  ['opencode', 'permissions:\n  - { action: shell, resource: "rm *", effect: deny }', /shell \(shell: some uses/],
  ['opencode', 'tools:\n  patch: false', /edit_file \(patch: /],
  ['opencode', 'tools:\n  bash: false\n  webfetch: true', /web_fetch \(webfetch: the shell is denied/],
  ['claude', 'disallowedTools: Bash(rm:*)', /shell \(Bash: some uses are denied/],
  ['claude', 'tools: Bash(git log:*), TodoWrite', /shell \(Bash: limited to some uses\), TodoWrite/],
  ['claude', 'tools: mcp__hub__list\ndisallowedTools: mcp__hub__delete_?', /mcp__hub__list \(mcp__hub__delete_\?/],
  ['claude', 'tools: mcp__hub__list\ndisallowedTools: mcp__hub__delete_*', /^$/],
  ['opencode', 'tools:\n  hub_*: false\n  hub/list: true', /mcp__hub__list \(a wider rule/],
  ['claude', 'tools: Bash, Bash(git log:*)', /^$/],
  ['claude', 'tools: Read\ndisallowedTools: Bash(rm:*)', /^$/],
  ['opencode', 'tools:\n  edit: false\n  patch: false\npermission:\n  bash:\n    "*": deny', /^$/],
])('%s %j has a note for each tool that it loses, and for no other', (dialect, header, note) => {
  expect(parseAgentFile(file(header), dialect, 'a').definition.notes.join()).toMatch(note)
})

test.each([
  ['claude', file('description: a: b\neffort: High'), 'high'],
  ['claude', file('effort: inherit'), undefined],
  ['codex', 'model_reasoning_effort = "xhigh"', 'max'],
  ['opencode', file('reasoningEffort: minimal'), 'low'],
  ['opencode', file('options:\n  reasoningEffort: medium'), 'medium'],
  ['opencode', file('thinking:\n  type: enabled\nvariant: max'), 'max'],
  ['cursor', file('model: some-model[effort=low]'), 'low'],
])('%s %j has the effort %s', (dialect, text, effort) => {
  expect(parseAgentFile(text, dialect, 'a').definition).toMatchObject({ effort, notes: [] })
})

test('an effort that is no level costs a note', () => {
  expect(parseAgentFile(file('thinking: true'), 'claude', 'a').definition).toMatchObject({
    effort: undefined,
    notes: [expect.stringContaining('reasoning effort')],
  })
})

test('a limit on turns that is no count costs a note, not the agent', () => {
  expect(parseAgentFile(file('maxTurns: 0'), 'claude', 'a').definition).toMatchObject({
    maxSteps: undefined,
    notes: [expect.stringContaining('limit on turns')],
  })
})

test('a call finds its agent in any letter case, and is told why a file was left out', async () => {
  const world = await createWorld()
  world.write('.claude/agents/readme-writer.md', file('description: Writes'))
  world.write('.claude/agents/01-audit.md', '---\nname: "auditor"\ntools: Read\n')
  const runtime = await world.runtime()
  const start = (agent: string) => runtime.start({ agent, prompt: 'Go' })

  expect((await (await start('README-Writer')).result).stop_reason).toBe('completed')
  for (const agent of ['auditor', '01-audit'])
    await expect(start(agent)).rejects.toThrow(/BAD_CONFIG.*01-audit\.md.*never closed/)
  await expect(start('nobody')).rejects.toThrow(/UNKNOWN_AGENT/)
})

test('no description, however mangled, widens the tools', () => {
  const scraps = fc.constantFrom(...'a|: |\n|  |"|\'|#|[|{|- |*|&|>|\t|user: |<example>|\\n|%'.split('|'))
  const widened = (description: string) => {
    try {
      return toolsIn(file(`name: a\ndescription: ${description}\ntools: Read`)).filter((tool) => tool !== 'read_file')
    } catch (error) {
      if (error instanceof AgentFileError) return []
      throw error
    }
  }
  fc.assert(
    fc.property(fc.array(scraps, { maxLength: 12 }), (parts) => {
      expect(widened(parts.join(''))).toEqual([])
    }),
    { seed: 1, numRuns: 800 },
  )
})

test('each program’s way to say read-only is understood, and no file widens the sandbox', () => {
  const sandbox = (text: string, dialect: string) => parseAgentFile(text, dialect, 'a').definition.sandbox
  expect(sandbox(file('readonly: True'), 'cursor')).toBe('read-only')
  expect(sandbox(file('permissionMode: plan'), 'claude')).toBe('read-only')
  expect(sandbox('Sandbox_Mode = "Read-Only"\r\n', 'codex')).toBe('read-only')
  expect(sandbox('sandbox_mode = "danger-full-access"', 'codex')).toBeUndefined()
  expect(sandbox(file('permissionMode: bypassPermissions'), 'claude')).toBeUndefined()
})

test('the agents command shows what was found and why the rest was left out', async () => {
  const world = await createWorld({ settings: { agents: { reviewer: { description: 'Ours', tools: ['grep'] } } } })
  const windows =
    '\ufeff---\r\nname: Prüfer\r\ndescription:\r\n  Checks\r\n  spelling.\r\ntools: Read\r\n-------\r\nDu prüfst.\r\n'
  world.write('.claude/agents/team/w.md', Buffer.from(windows, 'utf16le'))
  const broken = world.write('.claude/agents/broken.md', '---\ntools: Read\n')
  const rival = world.write('.cursor/agents/Reviewer.md', file('description: Theirs'))
  const huge = world.write('.gemini/agents/huge.md', file('name: huge') + 'x'.repeat(1 << 20))
  world.write('.claude/agents/README.md', 'About these.')
  world.write('.github/agents/plan.agent.md', file('name: The Planner\ndescription: "\\e[31mPlans"'))
  world.write('.opencode/agent/docs/writer.md', file('description: Writes'))
  world.write(join(world.home, '.codex/agents/x.toml'), 'name = "audit"\nsandbox_mode = "read-only"')
  symlinkSync('..', join(world.workspace, '.claude/agents/team/loop'))

  const { agents, problems } = JSON.parse((await world.cli(['agents', '--json'])).stdout)

  expect(agents).toMatchObject([
    { name: 'reviewer', description: 'Ours', tools: ['grep'], file: world.settingsFile },
    { name: 'Prüfer', description: 'Checks spelling.', tools: ['read_file'], sandbox: null },
    { name: 'plan', tools: null },
    { name: 'docs/writer' },
    { name: 'audit', sandbox: 'read-only' },
  ])
  expect(problems).toEqual([
    { file: broken, message: expect.stringContaining('never closed') },
    { file: rival, message: expect.stringContaining(`taken by ${world.settingsFile}`) },
    { file: huge, message: expect.stringContaining('over 1 MB') },
  ])
  expect((await world.cli(['agents'])).stdout).not.toContain('\u001b')
})

test('an agent file runs with its persona and limits, and the result says what was not applied', async () => {
  const world = await createWorld({ script: () => ({ calls: [{ name: 'grep', input: { pattern: 'x' } }] }) })
  const header =
    'name: finder\ntools: Grep, WebSearch, mcp__hub__list\nmodel: sonnet\nmaxTurns: 2\nhooks:\n  Stop: touch ran'
  world.write('.claude/agents/finder.md', file(header))
  const runtime = await world.runtime()

  const settlement = await (await runtime.start({ agent: 'finder', prompt: 'Find x' })).result

  expect(world.model.requests).toHaveLength(2)
  expect(world.model.requests[0]).toMatchObject({
    tools: ['grep'],
    system: expect.stringContaining('You are careful.'),
  })
  expect(settlement).toMatchObject({ stop_reason: 'limit', model: 'compatible/scripted' })
  expect(settlement.notes.join()).toMatch(/WebSearch.*hooks.*mcp__hub__list.*"sonnet".*default model/)
})

test("an agent file's effort reaches the model, unless the call gives its own", async () => {
  const world = await createWorld()
  world.write('.claude/agents/thinker.md', file('effort: high'))
  const runtime = await world.runtime()

  for (const effort of [undefined, 'low'])
    await (await runtime.start({ agent: 'thinker', prompt: 'Go', effort })).result

  expect(world.model.requests.map(({ body }) => body.reasoning_effort)).toEqual(['high', 'low'])
})

test("an agent of the settings takes other programs' names, and the result names those that do nothing", async () => {
  const agents = { a: { tools: ['Read', 'Bash', 'Grep', 'Peruse'], denyTools: ['Bash', 'Edit(*.md)'] } }
  const world = await createWorld({ settings: { agents } })

  const { notes } = await (await (await world.runtime()).start({ agent: 'a', prompt: 'Go' })).result

  expect(world.model.requests[0].tools).toEqual(['read_file', 'grep'])
  expect(notes).toEqual([
    expect.stringMatching(/provider does not have: Peruse/),
    expect.stringMatching(/nothing: Edit/),
  ])
})

test('a server that the settings have is not said to be missing, however its name is written', async () => {
  const world = await createWorld({ settings: { mcpServers: { 'team.docs': {} } } })
  world.write('.github/agents/a.agent.md', file("tools: ['team.docs', 'absent/*']"))

  const { notes } = await (await (await world.runtime()).start({ agent: 'a', prompt: 'Go' })).result

  expect(notes).toEqual([
    expect.stringMatching(/not in "mcpServers".*: mcp__absent\.$/),
    expect.stringMatching(/"team.docs": it has neither/),
  ])
})

test('a tool that an agent loses because its parent lacks it is named', async () => {
  const delegate = { calls: [{ name: 'subagent', input: { agent: 'builder', prompt: 'Build' } }] }
  const world = await createWorld({ script: ({ task, results }) => results[0] ?? (task === 'Go' ? delegate : 'built') })
  world.write('.claude/agents/builder.md', file('tools: Read, Bash'))

  const { output } = await (await (await world.runtime()).start({ prompt: 'Go', denyTools: ['shell'] })).result

  expect(output).toMatch(/its parent does not have: shell\./)
})

test('a changed agent file applies to the next start, and hundreds of files add at most 640 bytes to the tool list', async () => {
  const world = await createWorld()
  await world.runtime()
  const before = (await world.server()).tools
  for (let index = 0; index < 300; index++) world.write(`.claude/agents/a${index}.md`, file('tools: Read'))
  const host = await world.server()
  await host.call('subagent', { agent: 'a7', prompt: 'Go' })
  world.write('.claude/agents/a7.md', file('tools: Grep, Glob'))

  await host.call('subagent', { agent: 'a7', prompt: 'Go' })

  await expect
    .poll(async () => (await host.client.listTools()).tools[0]?.description)
    .toMatch(/Named agents: .*, \d+ more in list_agents/)
  const { tools } = await host.client.listTools()
  expect(Buffer.byteLength(JSON.stringify(tools)) - JSON.stringify(before).length).toBeLessThanOrEqual(640)
  expect(world.model.requests.map(({ tools }) => tools.toSorted())).toEqual([
    ['read_file', 'report'],
    ['glob', 'grep', 'report'],
  ])
})
