import { execFileSync } from 'node:child_process'
import { chmodSync, linkSync, lstatSync, readdirSync, readFileSync, statSync, truncateSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { replaceText } from '../../src/providers/in-process/workspace/replace.ts'
import { WORKSPACE_TOOL_NAMES, workspaceTools } from '../../src/providers/in-process/workspace/tools.ts'
import { temporaryFileFor } from '../../src/runtime/util/temporary-file.ts'
import { needs } from '../support/needs.ts'
import { WINDOWS } from '../support/system.ts'
import { aimedAt, makeChild } from './child.ts'

const failure = (pattern) => ({ isError: true, text: expect.stringMatching(pattern) })
const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le')
const latin1 = (text) => Buffer.from(text, 'latin1')

describe('every file tool', () => {
  it('shares its schema between children', () => {
    const [first, second] = [1, 2].map(() => workspaceTools({ ...makeChild().scope, record() {} }))
    expect(first.map(({ name }) => name)).toEqual(['read_file', 'write_file', 'edit_file', 'glob', 'grep'])
    first.forEach((tool, index) => expect(tool.inputSchema).toBe(second[index].inputSchema))
  })

  it.each(WORKSPACE_TOOL_NAMES)('%s answers malformed input with an error', async (name) => {
    const { call } = makeChild({ sandbox: 'full-access' })
    for (const input of [{}, aimedAt(name, 'a\0') ?? { url: '\0' }]) {
      expect(await call(name, input)).toEqual(failure(/Correct the arguments/))
    }
    expect(await call(name, 'x')).toEqual(failure(/not a JSON object/))
  })

  it.each(['read_file', 'write_file', 'edit_file', 'grep'])('%s refuses a pipe without opening it', async (name) => {
    const { call, at } = makeChild()
    needs('FIFOs')
    execFileSync('mkfifo', [at('pipe')])
    expect(await call(name, aimedAt(name, 'pipe'))).toEqual(failure(/pipe/))
  })
})

describe('read_file', () => {
  it.each([
    ['CRLF and a byte-order mark', '\ufeffé\r\n\r\n😀'],
    ['UTF-16LE', utf16('é\r\n\r\n😀\r\n')],
    ['UTF-16BE', utf16('é\n\n😀\n').swap16()],
  ])('numbers the lines of a file with %s', async (_, content) => {
    const { call, put } = makeChild()
    put('日本 語.txt', content)
    expect(await call('read_file', { path: '日本 語.txt', limit: null })).toEqual({
      text: '1\té\n2\t\n3\t😀',
    })
  })

  it('pages through a file without losing or repeating a line', async () => {
    const { call, put } = makeChild()
    const lines = Array.from({ length: 6000 }, (_, index) => `${'語'.repeat(index % 30)}${index}`)
    put('a', lines.join('\r\n'))
    const rows: string[] = []
    for (let offset = 1; offset; ) {
      const { text } = await call('read_file', { path: 'a', offset })
      expect(text.length).toBeLessThanOrEqual(24_000)
      rows.push(...text.split('\n').filter((row) => !row.startsWith('[')))
      offset = Number(/Continue with offset (\d+)/.exec(text)?.[1])
    }
    expect(rows).toEqual(lines.map((line, index) => `${index + 1}\t${line}`))
  })

  it('shows a page of a file too large to load', async () => {
    const { call, put, at } = makeChild()
    put('a', 'line\n'.repeat(20_000))
    truncateSync(at('a'), 5 * 2 ** 30)
    expect((await call('read_file', { path: 'a', offset: 3, limit: 1 })).text).toMatch(/^3\tline\n.*offset 4/)
  })

  it('cuts a long line, and shows more of it alone', async () => {
    const { call, put } = makeChild()
    put('a', `${'x'.repeat(200_000)}\nend`)
    expect((await call('read_file', { path: 'a' })).text).toMatch(/^1\tx{2000} \[line cut\]\n2\tend\n.*limit 1/)
    const { text } = await call('read_file', { path: 'a', limit: 1 })
    expect(text).toMatch(/^1\tx{20000}/)
    expect(text.length).toBeLessThanOrEqual(24_000)
  })

  it('says so where a file is not UTF-8', async () => {
    const { call, put } = makeChild()
    put('a', latin1('K\xf6ln'))
    put('b', Buffer.from('text', 'utf16le'))
    expect((await call('read_file', { path: 'a' })).text).toMatch(/^1\tK\ufffdln\n.*not UTF-8/)
    expect(await call('read_file', { path: 'b' })).toEqual(failure(/UTF-16 with no byte-order mark/))
  })

  it.each([
    ['image/png', '\x89PNG\r\n\x1a\n\0\0'],
    ['image/jpeg', '\xff\xd8\xff\xe0\0'],
    ['application/pdf', '%PDF-1.7\n'],
  ])('shows %s whatever its name, and refuses a huge one by name', async (mediaType, start) => {
    const { call, put, at } = makeChild()
    put('shot.txt', latin1(start))
    expect(await call('read_file', { path: 'shot.txt' })).toEqual({
      text: `shot.txt (${mediaType}, ${start.length} bytes)`,
      files: [{ path: at('shot.txt'), mediaType, data: latin1(start).toString('base64') }],
    })
    truncateSync(at('shot.txt'), 21 * 2 ** 20)
    expect(await call('read_file', { path: 'shot.txt' })).toEqual(failure(/^shot.txt .* is over 20 MB/))
  })

  it('says why there is nothing to show', async () => {
    const { call, put, link } = makeChild()
    put('empty', '')
    put('binary', Buffer.from([1, 0, 2]))
    put('short')
    link('loop', 'missing/../loop')
    expect(await call('read_file', { path: 'empty' })).toEqual({ text: '[The file is empty.]' })
    expect(await call('read_file', { path: 'binary' })).toEqual(failure(/binary file of 3 bytes/))
    expect(await call('read_file', { path: '.' })).toEqual(failure(/folder.*glob/))
    expect(await call('read_file', { path: 'missing' })).toEqual(failure(/no such file.*glob/))
    expect(await call('read_file', { path: 'short/a' })).toEqual(failure(/not a folder/))
    expect(await call('read_file', { path: 'loop' })).toEqual(failure(/loop/))
    expect(await call('read_file', { path: 'short', offset: 5 })).toEqual(failure(/ends at line 1/))
  })
})

describe('write_file', () => {
  it('clears the temporary file that a crash left, without writing through a link in its place', async () => {
    const { call, put, link, at } = makeChild()
    put('other.txt', 'kept')
    put(temporaryFileFor('a.txt'), 'half')
    link(temporaryFileFor('b.txt'), 'other.txt')

    for (const path of ['a.txt', 'b.txt']) await call('write_file', { path, content: 'new' })

    expect(readdirSync(at('.'))).toEqual(['a.txt', 'b.txt', 'other.txt'])
    expect(readFileSync(at('other.txt'), 'utf8')).toBe('kept')
  })

  it('creates folders, writes through a link, and records the real path', async () => {
    const { call, link, at, facts } = makeChild()
    link('alias', 'new/deep/é.txt')
    expect(await call('write_file', { path: 'alias', content: 'é' })).toEqual({
      text: 'Created new/deep/é.txt (2 bytes).',
    })
    expect(readFileSync(at('alias'), 'utf8')).toBe('é')
    expect(lstatSync(at('alias')).isSymbolicLink()).toBe(true)
    expect(readdirSync(at('new/deep'))).toEqual(['é.txt'])
    expect(facts).toEqual([{ type: 'changed', files: [at('new/deep/é.txt')] }])
  })

  it.each([
    ['CRLF', 'a\r\nb\r\n', 'é\nb\n', 'é\r\nb\r\n'],
    ['CRLF', 'a\r\nb\nc\r\nd\r\n', 'x\na\nb\nc\nd\n', 'x\r\na\r\nb\nc\r\nd\r\n'],
    ['byte-order mark', '\ufeffa\n', 'b\n', '\ufeffb\n'],
    ['byte-order mark', '\ufeffa\n', '\ufeffb\n', '\ufeffb\n'],
    ['CRLF line ends and UTF-16', utf16('a\r\n'), 'é\n', utf16('é\r\n')],
    ['UTF-16', utf16('a\n').swap16(), 'é\n', utf16('é\n').swap16()],
  ])('keeps a file’s %s and says so, unless exact is set', async (kept, before, content, after) => {
    const { call, put, at } = makeChild()
    put('a', before)
    expect((await call('write_file', { path: 'a', content })).text).toContain(kept)
    expect(readFileSync(at('a'))).toEqual(Buffer.from(after))
    await call('write_file', { path: 'a', content, exact: true })
    expect(readFileSync(at('a'))).toEqual(Buffer.from(content))
  })

  it('does not write back what it could not decode', async () => {
    const { call, put, at } = makeChild()
    put('a', latin1('K\xf6ln\n'))
    expect(await call('write_file', { path: 'a', content: 'K\ufffdln\nBonn\n' })).toEqual(failure(/not UTF-8.*exact/))
    expect(readFileSync(at('a'), 'latin1')).toBe('K\xf6ln\n')
  })

  it('leaves the other names of a hard-linked file alone', async () => {
    const { call, put, at } = makeChild()
    put('../store', 'old')
    linkSync(at('../store'), at('a'))
    await call('write_file', { path: 'a', content: 'new' })
    expect(['a', '../store'].map((path) => readFileSync(at(path), 'utf8'))).toEqual(['new', 'old'])
  })

  it('writes nothing once interrupted', async () => {
    const { call, at } = makeChild()
    expect(await call('write_file', { path: 'a', content: '' }, AbortSignal.abort())).toEqual(failure(/interrupted/))
    expect(readdirSync(at('.'))).toEqual([])
  })
})

describe('edit_file', () => {
  it.each([
    ['CRLF when given LF', 'a\r\nb\r\nc\r\n', 'a\nb', 'x\ny\nz', 'x\r\ny\r\nz\r\nc\r\n'],
    ['CRLF on a last line with no end', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
    ['LF when given CRLF', 'a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
    ['mixed line ends', 'a\nb\r\nc\nd\r\n', 'b', 'b\nB', 'a\nb\r\nB\r\nc\nd\r\n'],
    ['mixed line ends inside the match', 'a\r\nb\nc\r\n', 'a\nb\nc', 'a\nb\nC', 'a\r\nb\nC\r\n'],
    ['a byte-order mark', '\ufeffé1', 'é', 'ü', '\ufeffü1'],
    ['$ as text', 'a', 'a', "$& $1 $$ $'", "$& $1 $$ $'"],
    ['bytes that are not UTF-8', latin1('caf\xe9 a \xff'), ' a ', ' b ', latin1('caf\xe9 b \xff')],
    ['UTF-16LE', utf16('é\r\nb'), 'é\n', '😀\n', utf16('😀\r\nb')],
    ['UTF-16BE', utf16('é\r\nb').swap16(), 'b', 'ü', utf16('é\r\nü').swap16()],
  ])('keeps %s, and the mode', async (_, before, old_text, new_text, after) => {
    const { call, put, at, facts } = makeChild()
    put('a', before)
    chmodSync(at('a'), 0o775)
    expect(await call('edit_file', { path: 'a', old_text, new_text })).toEqual({ text: 'Edited a in 1 place.' })
    expect(readFileSync(at('a'))).toEqual(Buffer.from(after))
    if (!WINDOWS) expect(statSync(at('a')).mode & 0o777).toBe(0o775)
    expect(facts).toEqual([{ type: 'changed', files: [at('a')] }])
  })

  it.each([
    ['a a', 'a', 'b', /2 places.*replace_all/],
    ['aaa', 'aa', 'b', /2 places/],
    ['a', 'z', 'b', /not in the file/],
    ['a', '', 'b', /write_file/],
    ['a', 'a', 'a', /the same/],
    ['a\rb\r', 'a\nb', 'c', /lone CR/],
    ['a\0', 'a', 'b', /binary/],
    ['a\xe9', 'a', 'é', /not UTF-8/],
  ])('leaves %j alone when asked to turn %j into %j', async (before, old_text, new_text, why) => {
    const { call, put, at, facts } = makeChild()
    put('a', latin1(before))
    expect(await call('edit_file', { path: 'a', old_text, new_text })).toEqual(failure(why))
    expect(readFileSync(at('a'), 'latin1')).toBe(before)
    expect(facts).toEqual([])
  })

  it("makes several edits in order, in other programs' spellings, and all or none", async () => {
    const { call, put, at } = makeChild()
    put('a', 'red\r\nblue blue\r\n')
    const edits = [
      { old_string: 'red', new_string: 'green' },
      { oldText: 'blue', newText: 'grey', replaceAll: 'true' },
      { old_text: 'green\ngrey', new_text: 'pink\n' },
    ]
    const edit = (input) => call('edit_file', { file_path: 'a', ...input })
    expect(await edit({ edits: [edits[0], edits[0]] })).toEqual(failure(/^Edit 2 of 2 failed, so none was made/))
    expect(await edit({ edits: [{ ...edits[0], line: 1 }] })).toEqual(failure(/"line"/))
    expect(await edit({ edits, old_text: 'red' })).toEqual(failure(/in its items/))
    expect(await edit({ old_text: 'red' })).toEqual(failure(/new_text/))
    expect(await edit({ edits: JSON.stringify(edits) })).toEqual({ text: 'Edited a in 4 places.' })
    expect(readFileSync(at('a'), 'utf8')).toBe('pink\r\n grey\r\n')
  })

  it('refuses a huge file, and an edit that would make one', async () => {
    const { call, put, at } = makeChild()
    put('a', 'a'.repeat(5000))
    const edit = { path: 'a', old_text: 'a', new_text: 'b'.repeat(5000), replace_all: true }
    expect(await call('edit_file', edit)).toEqual(failure(/over 10 MB/))
    truncateSync(at('a'), 5 * 2 ** 30)
    expect(await call('edit_file', edit)).toEqual(failure(/takes 10 MB/))
  })

  it('replaces all matches as it would in the same text with LF', () => {
    const text = (minLength) =>
      fc.string({ unit: fc.constantFrom('a', 'é', '\n'), minLength, maxLength: minLength + 4 })
    const crlf = (lf) => lf.replaceAll('\n', '\r\n')
    fc.assert(
      fc.property(text(0), text(1), text(0), text(0), (start, from, end, to) => {
        fc.pre(from !== to)
        const before = `${start}${from}\n${end}${from}`
        const { bytes } = replaceText(Buffer.from(crlf(before)), { from, to, all: true })
        expect(bytes.toString()).toBe(crlf(before.replaceAll(from, to)))
      }),
      { numRuns: 500 },
    )
  })

  it('loses no edit when children change one file at once, by any of its names', async () => {
    const { call, put, link, at } = makeChild()
    const marks = Array.from({ length: 20 }, (_, index) => `<${index}>`)
    put('a', marks.join(''))
    link('b', 'a')
    const edit = (mark, index) => ({ path: index % 2 ? 'a' : 'b', old_text: mark, new_text: '.' })
    await Promise.all(marks.map((mark, index) => call('edit_file', edit(mark, index))))
    expect(readFileSync(at('a'), 'utf8')).toBe('.'.repeat(20))
  })
})
