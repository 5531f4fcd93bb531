import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { replaceText } from '../../src/providers/in-process/workspace/replace.ts'
import { needs } from '../support/needs.ts'
import { slashed, WINDOWS } from '../support/system.ts'
import { makeChild } from './child.ts'

const failure = (pattern) => ({ isError: true, text: expect.stringMatching(pattern) })
const nfd = (text) => text.normalize('NFD')
const edit = (before, from, to, all = false) => replaceText(Buffer.from(before), { from, to, all }).bytes

describe('an edit that differs from the file by look-alikes', () => {
  it.each([
    [
      'tabs',
      '\tif {\n\t\ta\n\t}\n',
      '    if {\n        a\n',
      '    if {\n        b\n            c\n',
      '\tif {\n\t\tb\n\t\t\tc\n\t}\n',
    ],
    ['spaces', 'a:\n  b: 1\n', 'a:\n\tb: 1', 'a:\n\tb: 2\n\t\tc: 3', 'a:\n  b: 2\n    c: 3\n'],
    ['blanks at line ends', 'a  \n \nb \nc\n', 'a\n\nb\nc', 'a\n\nb2\nd', 'a  \n \nb2 \nd\n'],
    ['no blank at a line end', 'a\nb\n', 'a \nb', 'a \nc', 'a\nc\n'],
    ['aligned columns', 'x   = 1\nyyy = 2\n', 'x = 1', 'x = 5', 'x   = 5\nyyy = 2\n'],
    ['curly quotes', "f('It’s “old”.')", `f('It's "old".')`, `f('It's "new".')`, "f('It’s “new”.')"],
    ['straight quotes', 'say "hi"', 'say “hi”', 'say “ho”', 'say "ho"'],
    ['dashes and dots', '1–2 — wait…', '1-2 - wait...', '1-2 - stop...', '1–2 — stop…'],
    ['a no-break space', 'Prix\u00a0: 5\u202f€', 'Prix : 5 €', 'Prix : 6 €', 'Prix\u00a0: 6\u202f€'],
    ['a zero-width space', 'one\u200btwo = 1', 'onetwo = 1', 'onetwo = 2', 'one\u200btwo = 2'],
    ['decomposed letters', nfd('café 한글 1'), 'café 한글 1', 'café 한글 2', nfd('café 한글 2')],
    ['a quote in an unchanged line', '// it’s\na\n', "// it's\na", "// it's\nb = 'c'", "// it’s\nb = 'c'\n"],
    ['CRLF and a byte-order mark', '\ufeff\ta\r\n\tb\r\n', '  a\n  b', '  a\n  x\n  b', '\ufeff\ta\r\n\tx\r\n\tb\r\n'],
    ['a line that is removed', '\ta\n\tb\n\tc\n', '    b\n', '', '\ta\n\tc\n'],
    ['a line break at the start', 'a \n\tb\n', '\n    b', '\n    c', 'a \n\tc\n'],
  ])('is made, and keeps the file’s %s', (_, before, from, to, after) => {
    expect(edit(before, from, to).toString()).toBe(after)
  })

  it.each([
    ['two places look alike', '\ta b\n\ta b\n', 'a  b', 'c', /several places \(line 1, 2\)/],
    ['the depth differs', 'if a:\n    b\n    c\n', 'b\nc', 'b\nd', /indentation.*line 2.*"b\\n {4}c"/],
    ['a new quote could be either kind', 'a ’ b', "a ' b", "c ' d", /look-alike.*"a \\u2019 b"/],
    ['a no-break space would be lost', 'a\u00a0b', 'a b', 'c d', /"a\\u00a0b"/],
    ['it has line numbers', 'a\n\nb\n', '1\ta\n2\t\n3\tb', '1\tc', /line numbers/],
    ['the case differs', 'x\nuserId = 1\n', 'userID = 1', 'b', /letter case.*line 2.*"userId = 1"/],
    ['a later line differs', 'x\na\nb\nc\n', 'a\nb\nd', 'e', /its own line 3.*line 4.*"c"/],
    ['it was made before', 'the new and longer sentence', 'old', 'the new and longer sentence', /new_text already/],
    ['only half a letter matches', nfd('a  é'), 'a e', 'b', /not in the file/],
    ['a blank is missing inside a line', 'xa = 1', ' a = 1', ' a = 2', /not in the file/],
  ])('is refused with the cause if %s', (_, before, from, to, why) => {
    expect(() => edit(before, from, to)).toThrow(why)
  })

  it('prefers the exact place, and with replace_all changes each near one', () => {
    expect(edit("it’s\nit's", "it's", 'x').toString()).toBe('it’s\nx')
    expect(edit('it’s a\nit‘s a', "it's a", "it's b", true).toString()).toBe('it’s b\nit‘s b')
  })

  it('takes no byte of an unknown encoding for a blank', () => {
    const latin1 = (text) => Buffer.from(text, 'latin1')
    expect(edit(latin1('\xe9\n\ta\xa0\n'), '    a', '    b')).toEqual(latin1('\xe9\n\tb\xa0\n'))
    expect(() => edit(latin1('a\xa0b'), 'a b', 'a c')).toThrow(/not in the file/)
  })

  it('changes only the word that it was asked to change', () => {
    const pairs = [
      ['a', 'a'],
      ['’', "'"],
      ['“', '"'],
      ['—', '-'],
      ['b\u00a0c', 'b c'],
      [nfd('é'), 'é'],
      ['d\te', 'd e'],
      ['f \r\n\t', 'f\n    '],
      ['g\n', 'g\n'],
    ]
    const text = fc.array(fc.constantFrom(...pairs), { maxLength: 8 })
    fc.assert(
      fc.property(text, text, (start, end) => {
        const around = (word, side) =>
          `<${start.map((each) => each[side]).join('')}${word}${end.map((each) => each[side]).join('')}>`
        const after = edit(around('OLD', 0), around('OLD', 1), around('NEW', 1)).toString()
        expect(after).toBe(around('NEW', 0))
      }),
      { numRuns: 500 },
    )
  })
})

describe('a name that only looks like the one on disk', () => {
  it.each([
    ['Screenshot at 9.41\u202fAM.txt', 'Screenshot at 9.41 AM.txt'],
    [nfd('résumé/é.txt'), 'résumé/é.txt'],
    ['Ann’s – notes /a.txt', "Ann's - notes/a.txt"],
  ])('reaches %j in every tool, and is told the real name', async (name, path) => {
    if (name.includes(' /')) needs('POSIX file names')
    const { call, put, at } = makeChild()
    put(name)
    const told = (start) => ({
      text: expect.stringMatching(new RegExp(`${start}.*\\n\\[The name on disk is ".*\\\\u`)),
    })
    expect(await call('read_file', { path })).toEqual(told('1\tneedle'))
    expect(await call('grep', { pattern: 'needle', path })).toEqual(told(':1:needle'))
    expect(await call('edit_file', { path, old_text: 'needle', new_text: 'pin' })).toEqual(told('Edited'))
    expect(await call('write_file', { path, content: 'nail' })).toEqual(told('Replaced'))
    expect(slashed((await call('glob', { pattern: path })).text).split('\n')).toContain(name)
    expect(readFileSync(at(name), 'utf8')).toBe('nail')
    expect(readdirSync(at('.'))).toHaveLength(1)
  })

  it('reaches a workspace whose own path has one, and a new file goes into the folder that exists', async () => {
    const { call, home, at } = makeChild({ workspace: 'Ann’s project' })
    await call('write_file', { path: `${home}/Ann's project/new/a`, content: 'x' })
    expect(readFileSync(at('new/a'), 'utf8')).toBe('x')
  })

  it('is read and written where it was pasted as a URL, in quotes or escaped', async () => {
    const { call, at } = makeChild()
    for (const path of [pathToFileURL(at('a b')).href, '"a b"', ...(WINDOWS ? [] : ['a\\ b'])]) {
      await call('write_file', { path, content: path })
      expect((await call('read_file', { path })).text).toContain(`1\t${path}`)
    }
    expect(readdirSync(at('.'))).toEqual(['a b'])
  })

  it('is never guessed between two', async () => {
    const { call, put } = makeChild()
    put('a\u00a0b')
    put('a\u202fb')
    const why = failure(/several look like it: "a\\u00a0b", "a\\u202fb"/)
    expect(await call('read_file', { path: 'a b' })).toEqual(why)
    expect(await call('write_file', { path: 'a b', content: '' })).toEqual(why)
    expect(await call('write_file', { path: 'a b', content: '', exact: true })).toEqual({
      text: 'Created a b (0 bytes).',
    })
  })

  it.runIf(process.platform === 'linux')('in other letter case is read, but not overwritten', async () => {
    const { call, put, at } = makeChild()
    put('Docs/README.md')
    expect((await call('read_file', { path: 'docs/readme.md' })).text).toMatch(/needle\n.*"Docs\/README.md"/)
    expect((await call('glob', { pattern: 'readme.*' })).text).toMatch(/letter case.*\nDocs\/README.md$/)
    expect((await call('write_file', { path: 'Docs/readme.md', content: '' })).text).toMatch(
      /^Created.*\n.*also exists/,
    )
    expect(readFileSync(at('Docs/README.md'), 'utf8')).toBe('needle\n')
  })

  it('goes through the policy', async () => {
    const { call, put, link, at, facts } = makeChild({ workspace: '.' })
    put('.ssh/id', 'secret')
    put('.vscode/tasks.json', 'old')
    link('the\u00a0key', '.ssh/id')
    for (const path of ['the key', '.ssh /id']) {
      expect(await call('read_file', { path })).toEqual(failure(/no such file/))
      expect(await call('grep', { pattern: 'secret', path })).toEqual(failure(/no such file/))
    }
    expect((await call('glob', { pattern: '**/ID' })).text).toMatch(/^No file matches\./)
    const change = { path: ' .vscode/tasks.json' }
    expect(await call('write_file', { ...change, content: 'new' })).toEqual(failure(/may not write/))
    expect(await call('edit_file', { ...change, old_text: 'old', new_text: 'new' })).toEqual(failure(/may not write/))
    expect(readFileSync(at('.vscode/tasks.json'), 'utf8')).toBe('old')
    expect(facts).toMatchObject([{ type: 'denied' }, { type: 'denied' }])
  })

  it.runIf(process.platform === 'linux')('is named as the cause if it is not UTF-8', async () => {
    const { call, at } = makeChild()
    writeFileSync(Buffer.concat([Buffer.from(at('caf')), Buffer.from([0xe9])]), 'needle')
    const { text: path } = await call('glob', { pattern: '*' })
    expect(await call('read_file', { path })).toEqual(failure(/name is not UTF-8/))
    expect(await call('write_file', { path, content: '' })).toEqual(failure(/name is not UTF-8/))
    expect((await call('grep', { pattern: 'needle' })).text).toMatch(/match.*name that is not UTF-8: caf/)
    expect(existsSync(at(path))).toBe(false)
  })
})

describe('grep', () => {
  it.each([
    ["don't [a-z ]+ - now", 'don’t stop it\u00a0– now'],
    ['^ {0}x    (?i:Y) = \\d{1,2}', 'x\ty = 12'],
    ['café', nfd('café')],
  ])('shows the line that %s matches but for look-alikes', async (pattern, line) => {
    const { call, put } = makeChild()
    put('a', line)
    expect((await call('grep', { pattern })).text.split('\n')).toEqual([
      expect.stringMatching(/^No line matches exactly/),
      `a:1:${line}`,
    ])
  })
})
