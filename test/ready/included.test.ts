import { existsSync, lstatSync } from 'node:fs'
import { expect, test } from 'vitest'
import { policyOf } from '../../src/providers/policy.ts'
import { hiddenFrom } from '../../src/runtime/ready/hidden.ts'
import { needs } from '../support/needs.ts'
import { createStage } from './stage.ts'

const WITH_KEY = { mcpServers: { a: { env: { API_KEY: 'dummy-0123456789-dummy' } } } }
const copying = (...copy: string[]) => ({ settings: { worktree: { copy } } })

const LINES = '.env  \r\n# local/b.json\r\n\r\nlocal/*\r\n!local/c.json\r\n'

test.each([
  ['UTF-8 with a byte-order mark', Buffer.from(`\ufeff${LINES}`)],
  ['UTF-16', Buffer.from(`\ufeff${LINES}`, 'utf16le')],
])('.worktreeinclude, saved as %s, names the ignored files to copy', async (_, content) => {
  needs('a POSIX shell')
  const { source, worktree } = createStage({ '.gitignore': '.env\nlocal\n*.log\n', '.worktreeinclude': content })
  source.write({ '.env': 'A=1', 'api/.env': '', 'local/run': '#!/bin/sh\necho ran', 'local/c.json': '', 'a.log': '' })

  const tree = await worktree()

  expect(tree).toMatchObject({ provided: ['.env', 'api/.env', 'local/run'], notes: [] })
  expect(tree.run('cat .env; local/run')).toBe('A=1ran\n')
})

test('a file that is not ignored is copied for worktree.copy, and only noted for .worktreeinclude', async () => {
  const { source, worktree } = createStage({ '.worktreeinclude': 'draft.txt' }, copying('notes.txt'))
  source.write({ 'draft.txt': '', 'notes.txt': '' })

  expect(await worktree()).toMatchObject({
    provided: ['notes.txt'],
    notes: [expect.stringMatching(/lacks "draft.txt".*only what git ignores/)],
  })
})

test('an entry of worktree.copy that matches nothing is named', async () => {
  const { source, worktree } = createStage({}, copying('.env', '.evn', '!other'))
  source.write({ '.env': '' })

  expect((await worktree()).notes).toEqual([expect.stringMatching(/matches ".evn" of worktree.copy.*settings.json/)])
})

test('a file that the base tracks is not replaced', async () => {
  const { source, run, commit, worktree } = createStage({ '.env': 'tracked' }, copying('.env'))
  run('git rm -q .env')
  commit()
  source.write({ '.env': 'local' })

  const tree = await worktree({ base: 'HEAD~' })

  expect(tree.read('.env')).toBe('tracked')
  expect(tree.provided).toEqual([])
})

test("a worktree passes its files on, though only the user's checkout has the rules that named them", async () => {
  const { source, worktree } = createStage({})
  source.write({ '.git/info/exclude': '.env\n.worktreeinclude\n', '.worktreeinclude': '.env', '.env': 'A=1' })

  const tree = await worktree({ from: (await worktree()).top })

  expect(tree).toMatchObject({ provided: ['.env'], notes: [] })
})

test('a link to a file becomes a file, and a link to a folder leads into the worktree', async () => {
  const { root, source, worktree } = createStage({ 'assets/a': '' }, copying('.env', 'public', 'outside'))
  root.write({ 'shared/env': 'A=1' })
  source.link('.env', '../shared/env')
  source.link('public', source.at('assets'))
  source.link('outside', '../shared')

  const tree = await worktree()

  expect(lstatSync(tree.at('.env')).isFile()).toBe(true)
  expect(tree.real('public')).toBe(tree.at('assets'))
  expect(tree.notes).toEqual([expect.stringMatching(/lacks "outside": a link to a folder outside/)])
})

test('what the policy hides is not copied, by its own name or through a link', async () => {
  const { home, source, worktree } = createStage(
    { '.gitignore': '*', 'web/a': '' },
    { ...copying('*'), dataDir: 'work/data' },
  )
  home.write({ '.ssh/id': 'dummy', 'settings.json': {} })
  source.write({ '.mcp.json': WITH_KEY, '.mcp.json.bak': WITH_KEY, 'web/.cursor/mcp.json': WITH_KEY })
  source.write({ 'keys.json': WITH_KEY, 'data/sessions/a.jsonl': '', '.claude/settings.local.json': {} })
  source.link('opencode.json', 'keys.json')
  for (const [name, target] of Object.entries({ a: home.at('.ssh/id'), b: '.mcp.json', c: home.at('settings.json') })) {
    source.link(name, target)
  }

  const tree = await worktree()

  expect(tree.provided).toEqual(['.claude/settings.local.json', '.gitignore', 'web/a'])
  expect(tree.notes).toEqual([expect.stringMatching(/lacks ".mcp.json".*children may not read/)])
})

test('everything that the path policy hides is kept from a copy', async () => {
  const { root, home, source, context } = createStage({})
  Object.assign(context.env, { CODEX_HOME: root.at('codex'), XDG_CONFIG_HOME: root.at('config') })
  source.write({ '.mcp.json': WITH_KEY, '../.vscode/mcp.json': WITH_KEY })
  home.write({ '.claude.json.backup': '' })
  const unreadable = () => policyOf({ cwd: source.top, sandbox: 'read-only', context }).unreadable
  const missing = unreadable().filter((path) => !existsSync(path) && path.startsWith(root.top))
  for (const path of missing) root.write({ [`${path}/file`]: '' })

  const hidden = await hiddenFrom({ path: root.at('App Support/data/worktrees/w'), source: source.top, context })

  expect(missing.length).toBeGreaterThan(50)
  expect(unreadable().filter((path) => existsSync(path) && !hidden.covers(path))).toEqual([])
})
