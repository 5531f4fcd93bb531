import { mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { readStart } from '../../src/providers/instructions/file-start.ts'
import { splitHeader } from '../../src/providers/instructions/header.ts'
import { importsIn } from '../../src/providers/instructions/imports.ts'
import { loadGuidance } from '../../src/providers/instructions/load.ts'
import { type Matcher, scopeOf } from '../../src/providers/instructions/rule-paths.ts'
import { appendedSystemPrompt } from '../../src/providers/subprocess/system-prompt.ts'
import { createRepository } from '../support/repository.ts'
import { makeChild } from '../workspace/child.ts'
import { guided, reading, rulesIn } from './guided.ts'

/** The project is `~/project`. A value that starts with `->` makes a link. */
async function load(
  files,
  { tokens = 128_000, ...options }: Parameters<typeof makeChild>[0] & { tokens?: number } = {},
) {
  const { home, put, link, scope } = makeChild(options)
  for (const [name, content] of Object.entries<string | Buffer>(files)) {
    const path = join(home, 'project', name)
    if (typeof content === 'string' && content.startsWith('->')) link(path, content.slice(2))
    else put(path, content)
  }
  const { text, notes } = await loadGuidance(scope, tokens)
  return { text, notes, rules: rulesIn(text) }
}

const SHARED = `## Tests\nRule S ${'says much the same in both files. '.repeat(3)}\n`

test.for([
  ['both hosts', { 'AGENTS.md': 'Rule A', 'CLAUDE.md': 'Rule C' }, 'A C'],
  ['an import of AGENTS.md', { 'AGENTS.md': 'Rule A', 'CLAUDE.md': '@AGENTS.md\nRule C' }, 'A C'],
  ['a link to AGENTS.md', { 'AGENTS.md': 'Rule A', 'CLAUDE.md': '->AGENTS.md' }, 'A'],
  ['a copy with other line ends', { 'AGENTS.md': 'Rule A\nx\n', 'CLAUDE.md': '\ufeffRule A\r\nx' }, 'A'],
  ['a copy with another title', { 'AGENTS.md': `# Rule A\n${SHARED}`, 'CLAUDE.md': `# Rule C\n${SHARED}` }, 'A S C'],
  ['an override', { 'AGENTS.md': 'Rule A', 'AGENTS.override.md': 'Rule O' }, 'O'],
  ['a blank file', { 'AGENTS.override.md': '\n', 'AGENTS.md': 'Rule A' }, 'A'],
  ['UTF-16', { 'AGENTS.md': Buffer.from('\ufeffRule É\r\n@a.md\r\n', 'utf16le'), 'a.md': 'Rule I' }, 'É I'],
  [
    'local files',
    { 'CLAUDE.local.md': 'Rule L', '.claude/CLAUDE.md': 'Rule D', '.claude/rules/a/b.md': 'Rule R' },
    'D R L',
  ],
  [
    'imports in a ring',
    { 'CLAUDE.md': 'See @d/a.md.', 'd/a.md': 'Rule 1 @b.md', 'd/b.md': 'Rule 2 @a.md @../CLAUDE.md' },
    '1 2',
  ],
  ['words that only look like imports', { 'CLAUDE.md': 'Rule C @types/node @alice @src/', 'src/a': '' }, 'C'],
  ["Copilot's file alone", { '.github/copilot-instructions.md': 'Rule P' }, 'P'],
  ["Copilot's file and a host's", { '.github/copilot-instructions.md': 'Rule P', 'CLAUDE.md': 'Rule C' }, 'C'],
  [
    "Cursor's rules",
    { '.cursor/rules/a.mdc': '---\nalwaysApply: true\n---\nRule 1', '.cursor/rules/b.mdc': '---\nglobs:\n---\nRule 2' },
    '1',
  ],
  ['a linked folder of rules', { '.claude/rules/x': '->../../docs', 'docs/a.md': 'Rule 1', 'docs/again': '->.' }, '1'],
  ['a blank .claude', { '.claude': '', 'CLAUDE.md': 'Rule C' }, 'C'],
  [
    'CLAUDE.md above the project, within the home',
    { '../../CLAUDE.md': 'Rule 9', '../CLAUDE.md': 'Rule 1 @a.md', '../a.md': 'Rule 2', 'CLAUDE.md': 'Rule 3' },
    '1 2 3',
  ],
  ['an import of data', { 'CLAUDE.md': '@package.json', 'package.json': 'Rule 1' }, '1'],
  ['other folders', { '../AGENTS.md': 'Rule 8', 'below/AGENTS.md': 'Rule 9' }, ''],
  [
    "the user's own, which may import from anywhere",
    {
      'CLAUDE.md': 'Rule P',
      '../moved/AGENTS.md': 'Rule 1',
      '../.codex/AGENTS.md': 'Rule 9',
      '../.claude/CLAUDE.md': 'Rule 2 @~/notes/a.md',
      '../notes/a.md': 'Rule 3',
      '../.claude/rules/a.md': 'Rule 4',
    },
    '1 2 3 4 P',
  ],
] as const)('a child is given each instruction once: %s', async ([, files, rules]) => {
  expect(await load(files)).toMatchObject({ rules, notes: [] })
})

test('imports are found as Claude Code finds them, and not in code or comments', () => {
  const text = '@a.md. `@no` me@no.org @b.md#top @c\\ d.md **@e.md**, <!-- @no -->\n```\n@no\n```\n- @f\n~~~\n@no'
  expect(importsIn(text)).toEqual(['a.md', 'b.md', 'c d.md', 'e.md', 'f'])
})

test('a code block that opens a list item hides no import after it', () => {
  expect(importsIn('1. ```\n   @a.md\n   ```\n@b.md')).toEqual(['b.md'])
})

test('a child below the workspace gets the nearer files too, the nearest last and its persona after', async () => {
  const files = { 'AGENTS.md': 'Rule 1', 'a/CLAUDE.md': 'Rule 2', 'a/b/c/AGENTS.md': 'Rule 3', 'z/AGENTS.md': 'Rule 9' }
  const { system } = await guided({
    files: { ...files, '~/claude/CLAUDE.md': 'Rule 0', '~/.claude/CLAUDE.md': 'Rule 9' },
    env: ({ home }) => ({ CLAUDE_CONFIG_DIR: join(home, 'claude') }),
    start: { cwd: 'a/b/c', persona: 'Rule 4' },
  })
  expect(rulesIn(system)).toBe('0 1 2 3 4')
})

test("they start at the top of the workspace's repository, unless that is the home", async () => {
  const files = { 'AGENTS.md': 'Rule 1', 'a/AGENTS.md': 'Rule 2', '../AGENTS.md': 'Rule 9' }
  expect((await load({ ...files, '.git/HEAD': '' }, { workspace: 'project/a' })).rules).toBe('1 2')
  expect((await load({ ...files, '../.git/HEAD': '' }, { workspace: 'project/a' })).rules).toBe('2')
})

test('under an allowed root that is named by a link, they start at that root', async () => {
  const files = { '../other/AGENTS.md': 'Rule 1', '../other/a/AGENTS.md': 'Rule 2', '../alias': '->other' }
  expect((await load(files, { cwd: 'other/a', allowedRoots: ['alias'] })).rules).toBe('1 2')
})

test("a child in a worktree gets that tree's files, and the user's that git does not track", async () => {
  const { system, results, notes } = await guided({
    prepare(world) {
      createRepository(world, { 'AGENTS.md': 'Rule 1', 'a/AGENTS.md': 'Rule 5', 'b.md': 'Rule 4' })
      for (const path of ['AGENTS.md', 'b.md']) world.write(path, 'Rule 9')
      world.write('.git/info/exclude', '.claude\nCLAUDE.local.md\n')
      world.write('.claude/rules/a.md', 'Rule 2')
      world.write('CLAUDE.local.md', 'Rule 3 @b.md')
      world.write('.claude/skills/s/SKILL.md', 'Rule 6')
    },
    calls: [{ name: 'skill', input: { name: 's' } }],
    start: { cwd: 'a', worktree: true },
  })
  expect([rulesIn(system), rulesIn(results[0])]).toEqual(['1 2 3 4 5 6', '6'])
  expect(notes.join()).not.toContain('not given')
})

test('a file that was kept for later children is read again once it has changed, even to the same size', async () => {
  // Only a file that has been at rest is kept.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 60_000, shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const { world, runtime, settled, system } = await guided({ files: { 'CLAUDE.md': 'Rule 1' } })
  const real = join(world.workspace, 'CLAUDE.md')
  expect(await readStart(real)).toBe(await readStart(real))
  world.write('CLAUDE.md', 'Rule 2')
  const later = await settled((await runtime.startContinuable({ prompt: 'go' })).id)
  expect([system, later.system].map(rulesIn)).toEqual(['1', '2'])
})

describe('what does not fit is named to child and parent:', () => {
  test.for([
    [1_000_000, 65_536],
    [8000, 4000],
  ])('in a context of %i tokens the longest file is cut to keep all in %i bytes', async ([tokens, most]) => {
    const files = { 'AGENTS.md': `Rule 1 ${'é'.repeat(500_000)}`, 'CLAUDE.md': 'Rule 2' }
    const { text, notes } = await load(files, { tokens })
    expect(text).toMatch(/Rule 1 é+\n\[Cut after \d+ bytes.*Rule 2/s)
    expect(Math.abs(Buffer.byteLength(text) - most)).toBeLessThan(250)
    expect(notes).toEqual([expect.stringMatching(/only the first \d+ bytes of .*AGENTS\.md/)])
  })

  test('rules are left out whole before any file is cut to a stub', async () => {
    const rules = 'abcdefgh'.split('').map((name) => [`.claude/rules/${name}.md`, `Rule ${name} ${'.'.repeat(500)}`])
    const found = await load({ ...Object.fromEntries(rules), 'CLAUDE.local.md': 'Rule L' }, { tokens: 4096 })
    expect(found.rules).toBe('a b c d L')
    expect(found.text).toMatch(/Left out.*rules\/e\.md/)
    expect(found.notes.at(-1)).toMatch(/not given .*e\.md.*h\.md/)
  })
})

describe('a repository pulls in nothing', () => {
  const secrets = { '../.ssh/id.md': 'Rule 9', '../other/a.md': 'Rule 9', '.env': 'Rule 9', '.git/config': 'Rule 9' }

  test.for([
    [{ 'CLAUDE.md': '@~/.ssh/id.md' }, /id\.md: .*secret/],
    [{ 'CLAUDE.md': '@.env' }, /\.env: .*secret/],
    [{ 'CLAUDE.md': '@.git/config' }, /config: .*secret/],
    [{ 'CLAUDE.local.md': '@../other/a.md' }, /a\.md: it leads out of the project.*allowedRoots/],
    [{ 'AGENTS.md': '->../other/a.md' }, /AGENTS\.md: it leads out/],
    [{ '.claude/rules': '->../../other' }, /rules: it leads out/],
    [{ '../.claude/CLAUDE.md': '@../.ssh/id.md' }, /id\.md: .*secret/],
    [{ '../.claude/CLAUDE.md': '@../project/a.md', 'a.md': '@../other/a.md' }, /a\.md: it leads out/],
  ] as const)('that is hidden or outside it: %j', async ([files, note]) => {
    const found = await load({ ...secrets, ...files }, { sandbox: 'full-access' })
    expect(found).toMatchObject({ rules: '', notes: [expect.stringMatching(note)] })
  })

  test('but Markdown from above the folders that the child may read', async () => {
    const files = { '.git/HEAD': '', 'a/CLAUDE.md': '@../b.md @../c.json', 'a/AGENTS.md': '->../c.json' }
    const found = await load({ ...files, 'b.md': 'Rule 1', 'c.json': 'Rule 9' }, { workspace: 'project/a' })
    const note = expect.stringMatching(/it is not Markdown, and lies outside.*allowedRoots/)
    expect(found).toMatchObject({ rules: '1', notes: [note, note] })
  })

  test('but Markdown for a child that may not read files', async () => {
    const files = { 'CLAUDE.md': '@a.md @b.json', 'a.md': 'Rule 1', 'b.json': 'Rule 9' }
    const { system, notes } = await guided({ files, start: { tools: ['write_file'] } })
    expect([rulesIn(system), notes]).toEqual(['1', [expect.stringMatching(/b\.json: it is not Markdown/)]])
  })

  test('but what the user has allowed', async () => {
    expect((await load({ ...secrets, 'CLAUDE.md': '@../other/a.md' }, { allowedRoots: ['other'] })).rules).toBe('9')
  })
})

test('a file that cannot be used is named in notes, and fails no child', async () => {
  const { notes } = await guided({
    files: { 'a/AGENTS.md': 'a\0b', 'a/CLAUDE.md': '@gone.md', 'a/.claude/rules/r.md': '---\npaths: a\nRule 9' },
    start: { cwd: 'a' },
    prepare({ workspace }) {
      mkdirSync(join(workspace, 'AGENTS.md'))
      symlinkSync('CLAUDE.md', join(workspace, 'CLAUDE.md'))
    },
  })
  expect(notes.join('\n')).toMatch(/folder.*\n.*symbolic links.*\n.*not text.*\n.*@gone\.md.*\n.*never closed/)
})

test.for([
  'paths: src/**/*.{ts,tsx}',
  'paths:\n  - "lib/**"\n  - "src/**/*.tsx"',
  'paths:\n  - *.css\n  - **/*.tsx',
  'paths: [*.css, *.tsx]',
  'paths: ./src',
  'description: For the page\nglobs: **/*.tsx\nalwaysApply: false',
  'globs: *.css,*.tsx\nalwaysApply: false',
  "applyTo: '**/*.css, **/*.{jsx,tsx}'",
])('a rule is for the files that its header names: %j', async (header) => {
  const scope = await scopeOf((await splitHeader(`---\n${header}\n---\nRule`)).fields, 'always')
  expect(['src/a/b.tsx', 'docs/b.md'].map((scope as Matcher).matches)).toEqual([true, false])
})

test.for(['**/a/**/a/**/a/**/b', '{a,b}'.repeat(20)])('a pattern that could stall the runtime is refused', (paths) =>
  expect(scopeOf(new Map([['paths', paths]]), 'always')).rejects.toThrow(/Simplify/),
)

describe("a folder's instructions and a file's rules", () => {
  const files = {
    'CLAUDE.md': 'Rule 1',
    '.claude/rules/ts.md': '---\r\npaths: "*.ts"\r\n---\r\nRule T',
    'web/CLAUDE.md': 'Rule W @../CLAUDE.md',
    'web/ui/AGENTS.md': 'Rule U',
    'web/a.css': 'a',
    'web/ui/b.ts': 'b',
  }

  test('come with the first result that touches them, and not again after a resume or a fork', async () => {
    const calls = [
      reading('web/a.css'),
      reading('web/ui/b.ts'),
      { name: 'write_file', input: { path: 'web/c.ts', content: '' } },
    ]
    const { system, results, runtime, id, settled } = await guided({ files, calls })
    expect([system, ...results].map(rulesIn)).toEqual(['1', 'W', 'U T', ''])

    await runtime.followup(id, 'again')
    expect((await settled()).results.map(rulesIn)).toEqual(['', '', ''])
    const fork = await runtime.startContinuable({ prompt: 'and you', forkFrom: id })
    expect((await settled(fork.id)).results.map(rulesIn)).toEqual(['', '', ''])
  })

  test('come again once compaction has taken them away', async () => {
    const { world, runtime, id, settled } = await guided({ files, calls: [reading('web/a.css')] })
    const steps = [
      { calls: [reading('CLAUDE.md')], usage: { input: 10_000_000, output: 1 } },
      { calls: [reading('web/a.css')] },
    ]
    world.model.script = ({ tools }) => (tools.length === 0 ? 'A summary.' : (steps.shift() ?? 'ok'))
    await runtime.followup(id, 'again')
    const { results } = await settled()
    expect(world.events(id).map(({ type }) => type)).toContain('compacted')
    expect(results.map(rulesIn)).toEqual(['W'])
  })
})

test("another program is told where the rules for paths are, and given neither the user's instructions nor data", async () => {
  const { put, scope } = makeChild()
  put('../moved/AGENTS.md', 'Rule 9')
  put('CLAUDE.md', 'Rule 1 @denied.txt')
  put('denied.txt', 'Rule 7')
  put('.claude/rules/ts.md', '---\npaths: "*.ts"\n---\nRule 8')
  const notes: unknown[] = []
  put('.agents/skills/own/SKILL.md', 'Rule 2')
  const launch = { descriptor: { cwd: scope.cwd, skills: ['own'] }, context: scope.context }
  const text = await appendedSystemPrompt(launch as never, { record: (note) => notes.push(note) } as never)
  expect(notes).toMatchObject([{ text: expect.stringMatching(/denied\.txt: it is not Markdown/) }])
  expect(rulesIn(text)).toBe('1 2')
  expect(text).toContain('\n- .claude/rules/ts.md: *.ts')
})
