import { access, constants, stat } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import * as z from 'zod'
import { withSlashes } from '../../../runtime/util/path-spellings.ts'
import { unlessShortage } from '../../../runtime/util/shortage.ts'
import { ellipsize, listed } from '../../../runtime/util/text.ts'
import { argumentText, defineTool, type ToolContext } from './define.ts'
import { filesIn, flagsFor, globOf, isFolder, optionalText, parsePattern } from './file-pattern.ts'
import { assertRegular, withFile } from './files.ts'
import { locate } from './locate.ts'
import { spellingsOf } from './look-alikes.ts'
import { type Found, type LineSearch, matchingLines } from './matching-lines.ts'
import { BINARY, isBinary, startOf } from './text-file.ts'

/** Which files to search. */
interface Selection extends Pick<LineSearch, 'folder' | 'file' | 'flags'> {
  notes: string[]
}

/** A byte that follows, or is followed by, one that UTF-8 does not allow there. */
const NOT_UTF8 = String.raw`(?-u)(^|[\x00-\x7F])[\x80-\xBF]|[\xC0-\xFF]($|[^\x80-\xBF])`

/** An escape, a class, a count or the flags of a group; or else a run of spaces, or one character with its accents. */
const TOKEN =
  /(\\[pPxu]\{.*?\}|\\b\{.*?\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\{[\d, ]*\}|\(\?[^:)>]*)|[ \t]+|\P{M}\p{M}*/gsu

const advertised = z.object({
  pattern: argumentText,
  path: optionalText.describe('A file or folder'),
  glob: optionalText.describe('Only such files, e.g. *.{ts,tsx}'),
  ignore_case: z.boolean().optional(),
  context: z.int().nonnegative().optional().describe('Lines to show around a match'),
  files_only: z.boolean().optional(),
})

export const grep = defineTool({
  name: 'grep',
  description:
    'Search files for a regular expression (ripgrep syntax). Shows path:line:text. ' +
    'Skips binary files, links, and what git ignores unless path names it.',
  advertised,
  input: advertised.extend({ type: argumentText.optional(), limit: z.int().positive().optional() }),
  readOnly: true,
  opensMany: true,
  async run({ pattern, path, glob, type, limit, ignore_case, context = 0, files_only: filesOnly = false }, call) {
    const { notes, ...where } = withType(await select(call, path || '.', glob), type)
    const noFile = `No file matches glob, so nothing was searched. Give one pattern, such as *.{ts,tsx}.`
    if (!isFolder(call, where.folder) && where.file === undefined) return [noFile, ...notes].join('\n')
    const around = filesOnly ? 0 : context
    const search = (regexp: string, flags: string[], only = filesOnly): Promise<Found> => {
      const maxChars = call.maxChars - notes.join('\n').length
      const all = [...where.flags, ...flags, `--regexp=${regexp}`]
      return matchingLines({ ...where, flags: all, filesOnly: only, maxChars, limit }, call)
    }

    if (/\P{ASCII}/u.test(pattern)) {
      const names = (await search(NOT_UTF8, [], true)).lines.map(({ row }) => row)
      if (names.length > 0) notes.push(`[Only ASCII can match in files that are not UTF-8: ${few(names)}.]`)
    }
    const flags = [`--context=${around}`, ...(ignore_case ? ['--ignore-case'] : [])]
    const show = (found: Found): string[] => rowsOf(found, { hasContext: around > 0, filesOnly }, call)
    const exact = show(await search(pattern, flags))
    if (exact.length > 0) return [...exact, ...notes].join('\n')

    if (glob && where.file === undefined && !(await hasFiles(where, call))) return [noFile, ...notes].join('\n')
    if (where.file !== undefined && isBinary(await withFile(join(where.folder, where.file), (file) => startOf(file))))
      notes.push(`[That is a binary file${BINARY}.]`)
    const loose = loosened(pattern)
    // This only adds a hint to an answer that stands, and a loosened pattern can be too large for ripgrep.
    const near = loose === pattern ? [] : await search(loose, flags).then(show, unlessShortage([]))
    call.signal.throwIfAborted()
    const verdict = 'No line matches exactly. These do but for blanks or look-alike characters:'
    return [near.length > 0 ? verdict : 'No line matches.', ...near, ...notes].join('\n')
  },
})

async function select(call: ToolContext, asked: string, glob: string | undefined): Promise<Selection> {
  const { path, notes } = locate(call, 'read', asked)
  const stats = await stat(path)
  // Ripgrep would only leave out what it cannot open.
  await access(path, constants.R_OK)
  if (!stats.isDirectory()) {
    assertRegular(stats)
    if (glob) notes.push('[glob was not used, since path names one file.]')
    return { folder: dirname(path), file: basename(path), flags: [], notes }
  }
  if (!glob) return { folder: path, flags: [], notes }
  if (glob.startsWith('!')) return { folder: path, flags: [`--glob=!${globOf(withSlashes(glob.slice(1)))}`], notes }
  const files = parsePattern(call, glob, path)
  return { folder: files.folder, flags: flagsFor(files.rest), notes: [...notes, ...files.notes] }
}

/** `type` is one of ripgrep's, which heeds it only for files that are not named otherwise. */
function withType(selection: Selection, type: string | undefined): Selection {
  if (type === undefined) return selection
  const { file, flags, notes } = selection
  if (file === undefined && !flags.some((flag) => flag.startsWith('--glob=/')))
    return { ...selection, flags: [...flags, `--type=${type}`] }
  return { ...selection, notes: [...notes, '[type was not used, since path or glob names the files.]'] }
}

async function hasFiles({ folder, flags }: Omit<Selection, 'notes'>, call: ToolContext): Promise<boolean> {
  for await (const _ of filesIn(folder, flags, call)) return true
  return false
}

function rowsOf(
  { lines, isTruncated, unopened }: Found,
  { hasContext, filesOnly }: { hasContext: boolean; filesOnly: boolean },
  call: ToolContext,
): string[] {
  const rows = lines.flatMap(({ file, number, row }, index) => {
    const last = lines[index - 1]
    return hasContext && last && (last.file !== file || last.number + 1 !== number) ? ['--', row] : [row]
  })
  if (rows.some((row) => row.includes('\ufffd'))) rows.push('[\ufffd may stand for bytes that are not UTF-8.]')
  if (unopened.length > 0) {
    const names = few(unopened.map((path) => call.show(path)))
    rows.push(`[These match, but are gone or have a name that is not UTF-8: ${names}.]`)
  }
  if (isTruncated) {
    const fix = hasContext ? 'pattern or path, or less context' : 'pattern or path'
    rows.push(`[More ${filesOnly ? 'files' : 'lines'} match than these. Use a narrower ${fix}.]`)
  }
  return rows
}

/** A pattern in which each plain character also matches its look-alikes. */
function loosened(pattern: string): string {
  return pattern.replace(TOKEN, (token, syntax: string | undefined) => {
    if (syntax !== undefined) return token
    if (/^[ \t]/.test(token)) return String.raw`(?:[\t\p{Zs}]+)`
    const all = spellingsOf(token)
    return all.length > 1 ? `(?:${all.join('|')})` : token
  })
}

function few(names: string[]): string {
  return ellipsize(listed(names, 3), 100)
}
