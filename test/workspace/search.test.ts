import { expect, it, onTestFinished, vi } from 'vitest'
import { ripgrep } from '../../src/providers/in-process/workspace/ripgrep.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { needs } from '../support/needs.ts'
import { slashed } from '../support/system.ts'
import { makeChild as makeNativeChild } from './child.ts'

/** Its results spell paths with slashes on every system. */
function makeChild(...options: Parameters<typeof makeNativeChild>) {
  const child = makeNativeChild(...options)
  const call: typeof child.call = async (...args) => {
    const result = await child.call(...args)
    return { ...result, text: slashed(result.text) }
  }
  return { ...child, call }
}

function makeRepository() {
  const child = makeChild()
  for (const path of ['a.ts', 'src/b.ts', 'src/é/c.tsx', '.hidden/d.ts', 'built/e.ts', '.git/f.ts']) child.put(path)
  child.put('.gitignore', 'built\n')
  return child
}

it.each([
  ['*.ts', '.hidden/d.ts a.ts src/b.ts'],
  ['./*.ts', 'a.ts'],
  ['src/*', 'src/b.ts'],
  ['src/', 'src/b.ts src/é/c.tsx'],
  ['*/b.ts', 'src/b.ts'],
  ['src/b.ts', 'src/b.ts'],
  ['src/**/*.{ts,tsx}', 'src/b.ts src/é/c.tsx'],
  ['{src,.hidden}/*.ts', '.hidden/d.ts src/b.ts'],
  ['**/*', '.gitignore .hidden/d.ts a.ts src/b.ts src/é/c.tsx'],
  ['built/**', 'built/e.ts'],
  ['~/project/src/*.ts', 'src/b.ts'],
])('glob %s lists %s', async (pattern, files) => {
  expect(await makeRepository().call('glob', { pattern })).toEqual({ text: files.replaceAll(' ', '\n') })
})

it('grep searches hidden files, and ignored ones only when named', async () => {
  const { call } = makeRepository()
  const all = ['.hidden/d.ts', 'a.ts', 'src/b.ts', 'src/é/c.tsx'].map((file) => `${file}:1:needle`)
  expect(await call('grep', { pattern: '(?i)NE+DLE', path: '' })).toEqual({ text: all.join('\n') })
  expect(await call('grep', { pattern: 'needle', path: 'built/e.ts' })).toEqual({ text: 'built/e.ts:1:needle' })
})

it.each([
  [{ pattern: '*.ts*', path: 'src' }, 'src/b.ts src/é/c.tsx'],
  [{ pattern: 'é/*', path: 'src' }, 'src/é/c.tsx'],
  [{ pattern: 'src/*.ts', path: 'src' }, 'src/b.ts'],
  [{ pattern: '*', path: 'built' }, 'built/e.ts'],
])('glob and grep take the same files for %j', async ({ pattern, path }, files) => {
  const { call } = makeRepository()
  const text = files.replaceAll(' ', '\n')
  expect(await call('glob', { pattern, path })).toEqual({ text })
  expect(await call('grep', { pattern: 'needle', glob: pattern, path, files_only: true })).toEqual({ text })
})

it.each([
  ['app/[slug]/*.ts', 'app/[slug]/a.ts'],
  ['**/[slug]/*.[jt]s', 'app/[slug]/a.ts'],
  ['app/\\[slug\\]/*', 'app/[slug]/a.ts'],
  ['**/(shop)/[user-id]/**', 'app/(shop)/[user-id]/[[...all]].ts'],
  ['[[...all]].ts', 'app/(shop)/[user-id]/[[...all]].ts'],
  ['app/[x-z].ts', 'app/y.ts'],
  ['~/[work]/app/*.ts', 'app/y.ts'],
])('brackets in %s match themselves as well as a class', async (pattern, text) => {
  const { call, put } = makeChild({ workspace: '[work]' })
  for (const path of ['app/[slug]/a.ts', 'app/(shop)/[user-id]/[[...all]].ts', 'app/y.ts']) put(path)
  expect(await call('glob', { pattern })).toEqual({ text })
  expect(await call('grep', { pattern: 'needle', glob: pattern, files_only: true })).toEqual({ text })
})

it('grep ignores case, shows context, and leaves out files, on request', async () => {
  const { call, put } = makeChild()
  put('a.ts', '1\r\nNeedle\r\n3\r\n4\r\n5\r\nneedle\r\n')
  put('b.md', 'needle\nneedle\n')
  const grep = async (input) => (await call('grep', { pattern: 'needle', ...input })).text.split('\n')
  expect(await grep({ ignore_case: true, context: 1, glob: '!*.md' })).toEqual(
    'a.ts-1-1 a.ts:2:Needle a.ts-3-3 -- a.ts-5-5 a.ts:6:needle'.split(' '),
  )
  expect(await grep({ files_only: true, context: 1 })).toEqual(['a.ts', 'b.md'])
  for (const glob of ['*.py', 'absent/*'])
    expect(await grep({ glob })).toEqual([expect.stringMatching(/nothing was searched/)])
})

it('no option of grep or glob shows a hidden file', async () => {
  const { call, put } = makeChild({ workspace: '.' })
  put('.ssh/id', 'secret\nneedle\n')
  put('settings.json', 'secret\nneedle\n')
  put('a', 'needle\n')
  for (const glob of ['**', '**/{id,a,*.json}', '{.ssh/*,a}', '!b']) {
    expect(await call('grep', { pattern: 'needle', glob, context: 2 })).toEqual({ text: 'a:1:needle' })
    expect(await call('grep', { pattern: 'needle', glob, files_only: true })).toEqual({ text: 'a' })
  }
  const refused = { isError: true, text: expect.stringMatching(/may not read/) }
  expect(await call('grep', { pattern: 'needle', glob: '.ssh/*' })).toEqual(refused)
  expect(await call('glob', { pattern: '*', path: '.ssh' })).toEqual(refused)
})

it('grep names the files in which it cannot match letters outside ASCII', async () => {
  const { call, put } = makeChild()
  put('new', 'Köln\n')
  put('old', Buffer.from('Köln\n', 'latin1'))
  put('wide', Buffer.from('\ufeffKöln\n', 'utf16le'))
  expect((await call('grep', { pattern: 'Köln' })).text).toMatch(/^new:1:Köln\nwide:1:Köln\n.*not UTF-8: old\.\]$/)
  expect((await call('grep', { pattern: 'ln', path: 'old' })).text).toMatch(/^old:1:K\ufffdln\n.*not UTF-8/)
})

it("grep takes other programs' type, limit and lists of endings", async () => {
  const { call, put } = makeRepository()
  put('src/g.py', 'needle\n'.repeat(3))
  const grep = async (input) => (await call('grep', { pattern: 'needle', path: 'src', ...input })).text
  expect(await grep({ type: 'ts', head_limit: 0 })).toBe('src/b.ts:1:needle\nsrc/é/c.tsx:1:needle')
  expect(await grep({ type: 'py', head_limit: '2' })).toMatch(/^src.g.py:1:needle\nsrc.g.py:2:needle\n\[More lines/)
  expect(await grep({ type: 'py', glob: '*.ts' })).toMatch(/^src.b.ts:1:needle\n\[type was not used/)
  expect(await grep({ type: 'nonesuch' })).toMatch(/no such type/)
  expect(await grep({ pattern: 'a\\nb' })).toMatch(/cannot span lines/)
  expect(await grep({ glob: '*.ts, *.py', files_only: true })).toBe('src/b.ts\nsrc/g.py')
})

it('takes no match for an answer, and a bad pattern for an error', async () => {
  const { call } = makeRepository()
  expect(await call('grep', { pattern: 'absent' })).toEqual({ text: 'No line matches.' })
  for (const pattern of ['*.py', 'absent/*', '!a.ts']) {
    expect(await call('glob', { pattern })).toEqual({ text: expect.stringMatching(/^No file matches/) })
  }
  expect(await makeChild().call('grep', { pattern: 'a' })).toEqual({ text: 'No line matches.' })
  expect(await call('grep', { pattern: '(' })).toMatchObject({ isError: true, text: expect.stringMatching(/unclosed/) })
  expect(await call('glob', { pattern: '{a' })).toMatchObject({ isError: true })
})

it('never reads a pattern or a name as a flag, nor a ripgrep config', async () => {
  const { call, put, at } = makeChild()
  put('--version', '--files\n')
  put('../rgrc', '--invert-match\n')
  vi.stubEnv('RIPGREP_CONFIG_PATH', at('../rgrc'))
  onTestFinished(() => void vi.unstubAllEnvs())
  expect(await call('grep', { pattern: '--files', path: '--version' })).toEqual({ text: '--version:1:--files' })
  expect(await call('glob', { pattern: '--version' })).toEqual({ text: '--version' })
})

it('grep copes with CRLF, UTF-16, long lines, binary files and line breaks in names', async () => {
  needs('POSIX file names')
  const { call, put } = makeChild()
  put('a', 'x\r\nneedle\r\n')
  put('b', Buffer.from('\ufeffneedle\r\n', 'utf16le'))
  put('c', `${'x'.repeat(1_000_000)}needle`)
  put('d', '\0\nneedle\n')
  put('e\nf')
  expect((await call('grep', { pattern: 'needle$' })).text.split('\n')).toEqual([
    'a:2:needle',
    'b:1:needle',
    expect.stringMatching(/^c:1:x{300} \[.*\]$/),
    '"e\\nf":1:needle',
  ])
  expect(await call('grep', { pattern: 'needle', path: 'd' })).toEqual({ text: 'd: binary data, not shown' })
})

it('bounds a long result and says how to narrow it', async () => {
  const { call, put } = makeChild()
  for (let index = 0; index < 510; index++) put(`f${index}`, 'needle '.repeat(40))
  for (const [tool, pattern] of Object.entries({ glob: '*', grep: 'needle' })) {
    const { text } = await call(tool, { pattern })
    expect(text).toMatch(/\[More .* narrower pattern.*\]$/)
    expect(text.length).toBeLessThanOrEqual(24_000)
  }
})

it('ends a search that is under way on the signal', async () => {
  const { scope, put } = makeChild()
  // More than a pipe holds, so ripgrep cannot finish before the test reads on.
  put('a', 'needle\n'.repeat(500_000))
  const controller = new AbortController()
  const call = { signal: controller.signal, policy: policyOf(scope) }
  let seen = 0
  const search = async () => {
    for await (const _ of ripgrep({ folder: scope.cwd, flags: ['--regexp=needle'], separator: '\n' }, call)) {
      if (++seen === 1) controller.abort()
    }
  }
  await expect(search()).rejects.toThrow(/abort/)
  expect(seen).toBeLessThan(500_000)
})
