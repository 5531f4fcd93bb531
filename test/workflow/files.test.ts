// What a script may read: saved scripts, and the names of files.

import { expect, test } from 'vitest'
import { globFiles } from '../../src/providers/workflow/glob.ts'
import { loadSaved } from '../../src/providers/workflow/saved.ts'
import type { Launch } from '../../src/runtime/contract/provider.ts'
import type { ToolFilter } from '../../src/runtime/contract/tool-filter.ts'
import { refusal } from '../rules/stage.ts'
import { makeChild } from '../workspace/child.ts'

const named = (name: string) => `export const meta = { name: '${name}' }`

test("a saved script is found by its file's name or its own, the project's before the user's", async () => {
  const { put, link, scope } = makeChild()
  put('.claude/workflows/both.js', 'project')
  put('.claude/workflows/team/file.mjs', named('Inner Name'))
  put('.claude/workflows/broken.js', 'return )')
  put('.claude/workflows/wide.js', Buffer.from('\uFEFFreturn "é"', 'utf16le'))
  put('../.claude/workflows/both.js', 'user')
  put('../dotfiles/mine.js', 'linked')
  link('../.claude/workflows/mine.js', '../../dotfiles/mine.js')

  const found = await Promise.all(
    ['both', 'BOTH.js', 'inner name', 'wide', 'mine'].map((name) => loadSaved(name, scope)),
  )

  expect(found).toEqual(['project', 'project', named('Inner Name'), 'return "é"', 'linked'])
  await expect(loadSaved('broken', scope)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'broken.js', 'line 1'))
  await expect(loadSaved('other', scope)).rejects.toMatchObject(
    refusal('INVALID_ARGUMENT', '"both"', '"Inner Name"', '"mine"', 'broken.js', 'syntax error'),
  )
})

test('a name is no path, and no link leads to what the caller may not read', async () => {
  const { put, link, scope, home } = makeChild()
  put('beside.js', 'return 1')
  put('../outside/secret.js', named('private name'))
  put('../.ssh/id_rsa', 'key')
  link('.claude/workflows/out.js', `${home}/outside/secret.js`)
  link('../.claude/workflows/key.js', `${home}/.ssh/id_rsa`)

  await expect(loadSaved('../../beside', scope)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'is a path'))
  await expect(loadSaved('out', scope)).rejects.toMatchObject(refusal('UNAUTHORIZED', 'allowedRoots'))
  await expect(loadSaved('key', scope)).rejects.toMatchObject(refusal('UNAUTHORIZED', 'credential store'))
  await expect(loadSaved('private name', scope)).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'No workflow'))
})

test("glob gives all that the caller's tool may find, sorted, and nothing if it has no such tool", async () => {
  const { put, scope } = makeChild({ dataDir: 'project/data' })
  const many = Array.from({ length: 501 }, (_, index) => `src/${index}.ts`)
  for (const path of [...many, 'built/a.ts', 'data/b.ts', '.git/c.ts', '../outside/d.ts']) put(path)
  put('.gitignore', 'built\n')
  const glob = (pattern: string, path?: string, toolFilter?: ToolFilter) => {
    const launch = { ...scope, descriptor: { cwd: scope.cwd, toolFilter }, grants: () => scope.grants }
    return globFiles({ pattern, path }, launch as Launch, new AbortController().signal)
  }

  expect(await glob('*.ts')).toEqual(many.toSorted())
  expect(await glob('7.*', 'src')).toEqual(['src/7.ts'])
  expect(await glob('missing/*')).toEqual([])
  await expect(glob('*', 'missing')).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'not a folder'))
  await expect(glob('../outside/*')).rejects.toMatchObject(refusal('UNAUTHORIZED', 'may not read'))
  await expect(glob('*', '', { deny: ['glob'] })).rejects.toMatchObject(refusal('UNAUTHORIZED', 'no glob tool'))
})
