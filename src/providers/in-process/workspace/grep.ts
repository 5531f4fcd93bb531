import { stat } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import * as z from 'zod'
import { argumentText, defineTool, type ToolContext } from './define.ts'
import { assertRegular, openFile } from './files.ts'
import { CAN_PIN } from './pinned.ts'
import { pathOfDescriptor, type RipgrepSearch, ripgrep } from './ripgrep.ts'

const MAX_MATCHES = 200
const FLAGS = [
  '--line-number',
  '--with-filename',
  '--no-heading',
  '--crlf',
  '--max-columns=300',
  '--max-columns-preview',
]
const MATCH = /^([^\0]*)\0(\d+:.*?)\r?$/s
const BINARY = /^(.*): (?:binary file matches|WARNING: stopped searching binary file)/s

interface Matches {
  matches: { file: string; row: string }[]
  isTruncated: boolean
}

export const grep = defineTool({
  name: 'grep',
  description:
    'Search files for a regular expression (ripgrep syntax; start with (?i) to ignore case). Shows path:line:text. ' +
    'Skips binary files, links, and what git ignores unless path names it.',
  input: z.object({
    pattern: argumentText,
    path: z.string().max(4096).optional().describe('A file or folder (default: your directory)'),
  }),
  readOnly: true,
  async run({ pattern, path }, call) {
    const target = call.permit('read', path || '.')
    const stats = await stat(target)
    if (!stats.isDirectory()) assertRegular(stats)
    const where = stats.isDirectory() ? { folder: target } : { folder: dirname(target), file: basename(target) }

    const search: RipgrepSearch = { ...where, flags: [...FLAGS, `--regexp=${pattern}`], separator: '\n' }
    const found = await collect(ripgrep(search, call), (name) => join(where.folder, name), call)
    const { matches, isTruncated } = CAN_PIN ? await searchAgainSafely(found, search, call) : found
    const rows = matches.sort((a, b) => Number(a.file > b.file) - Number(a.file < b.file)).map(({ row }) => row)
    if (isTruncated) rows.push(`[More lines match than these ${matches.length}. Use a narrower pattern or path.]`)
    return rows.join('\n') || 'No line matches.'
  },
})

async function collect(
  lines: AsyncIterable<string>,
  fileOf: (name: string) => string,
  call: ToolContext,
): Promise<Matches> {
  const matches: Matches['matches'] = []
  let charsLeft = call.maxChars
  let record = ''
  for await (const line of lines) {
    record += line
    const [, name, text = ' binary data, not shown'] = MATCH.exec(record) ?? BINARY.exec(record) ?? []
    // If neither pattern matches, the line break was part of a file's name, and the record goes on.
    record = name === undefined ? `${record}\n` : ''
    if (name === undefined) continue
    const file = fileOf(name)
    if (call.policy.read(file).why) continue
    const row = `${call.show(file)}:${text}`
    charsLeft -= row.length + 1
    if (charsLeft < 0 || matches.length === MAX_MATCHES) return { matches, isTruncated: true }
    matches.push({ file, row })
  }
  return { matches, isTruncated: false }
}

/**
 * Repeats the search on the matching files, which we open ourselves. Ripgrep would follow a link that a command swaps
 * in during its walk, and so could show a file that the child may not read.
 */
async function searchAgainSafely(found: Matches, search: RipgrepSearch, call: ToolContext): Promise<Matches> {
  const paths = [...new Set(found.matches.map(({ file }) => file))]
  const tries = await Promise.allSettled(paths.map(async (path) => ({ path, ...(await openFile(path)) })))
  const opened = tries.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []))
  if (opened.length === 0) return { ...found, matches: [] }
  try {
    const names = new Map(opened.map(({ path }, index) => [pathOfDescriptor(index), path]))
    const lines = ripgrep({ ...search, descriptors: opened.map(({ file }) => file.fd) }, call)
    const { matches, isTruncated } = await collect(lines, (name) => names.get(name) ?? name, call)
    return { matches, isTruncated: isTruncated || found.isTruncated }
  } finally {
    await Promise.all(opened.map(({ file }) => file.close()))
  }
}
