import type { FileHandle } from 'node:fs/promises'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'
import * as z from 'zod'
import { MAX_ATTACHMENT_BYTES, mediaTypeOf } from '../../../runtime/contract/attachment.ts'
import { head } from '../../../runtime/util/text.ts'
import { defineTool, filePath } from './define.ts'
import { withFile } from './files.ts'
import { locate } from './locate.ts'
import { Mistake } from './mistake.ts'
import { BINARY, isBinary, startOf } from './text-file.ts'

const PAGE_LINES = 2000
const LINE_CHARS = 2000
const CHUNK_BYTES = 64 * 1024
const CUT_MARKER = ' [line cut]'
const NOT_UTF8 = '[Where \ufffd shows, the file is not UTF-8 or is damaged. Edit around it, or convert it with iconv.]'

interface Page {
  first: number
  limit: number
  maxChars: number
  /** Of the whole file. */
  size: number
}

export const readFile = defineTool({
  name: 'read_file',
  description:
    'Read a page of a text file, or see an image or a PDF. Each line comes after its number and a tab, which are not part of the file.',
  input: z.object({
    path: filePath,
    offset: z.int().nonnegative().optional().describe('The first line to show, counted from 1'),
    limit: z.int().min(1).optional().describe(`The most lines to show (default ${PAGE_LINES})`),
  }),
  readOnly: true,
  run({ path: asked, offset, limit }, call) {
    const { path, notes } = locate(call, 'read', asked)
    return withFile(path, async (file, { size }) => {
      const start = await startOf(file)
      const mediaType = mediaTypeOf(start)
      if (mediaType !== undefined) {
        const what = `${call.show(path)} (${mediaType}, ${size} bytes)`
        if (size > MAX_ATTACHMENT_BYTES)
          throw new Mistake(
            `${what} is over ${MAX_ATTACHMENT_BYTES / 2 ** 20} MB. Make a smaller copy, or read a part.`,
          )
        if (offset || limit) notes.push('[offset and limit apply only to text.]')
        const data = (await file.readFile()).toString('base64')
        return { text: [what, ...notes].join('\n'), files: [{ path, mediaType, data }] }
      }
      if (isBinary(start)) {
        throw new Mistake(
          `That is a binary file of ${size} bytes${BINARY}. Only text, a PDF, or a PNG, JPEG, GIF or WebP image can be read.`,
        )
      }
      const text = textOf(file, getBOMEncoding(start) ?? 'utf-8', call.signal)
      const maxChars = call.maxChars - notes.join('\n').length
      const rows = await pageOf(text, { first: offset || 1, limit: limit ?? PAGE_LINES, maxChars, size })
      return [...rows, ...notes].join('\n')
    })
  },
})

async function pageOf(text: AsyncIterable<string>, { first, limit, maxChars, size }: Page): Promise<string[]> {
  const width = Math.min(limit === 1 ? Infinity : LINE_CHARS, maxChars - 50)
  const page: string[] = []
  const hints = new Set<string>()
  let charsLeft = maxChars
  let lineNumber = 0
  reading: for await (const lines of linesOf(text, width + 2)) {
    for (const line of lines) {
      if (++lineNumber < first) continue
      const cut = line.length > width
      const row = `${lineNumber}\t${head(line, width)}${cut ? CUT_MARKER : ''}`
      charsLeft -= row.length + 1
      if (charsLeft < 0 || page.length === limit) {
        hints.add(`[The file goes on (${size} bytes in all). Continue with offset ${lineNumber}.]`)
        break reading
      }
      page.push(row)
      if (row.includes('\ufffd')) hints.add(NOT_UTF8)
      if (cut && limit > 1) hints.add('[To see more of a cut line, read it alone with limit 1.]')
      if (cut && limit === 1) hints.add('[No more of this line fits in a result.]')
    }
  }
  if (lineNumber === 0) return ['[The file is empty.]']
  if (lineNumber < first)
    throw new Mistake(`The file ends at line ${lineNumber}. Use an offset from 1 to ${lineNumber}.`)
  return [...page, ...hints]
}

async function* textOf(file: FileHandle, encoding: string, signal: AbortSignal): AsyncGenerator<string> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES)
  const next = async (): Promise<Buffer> => {
    signal.throwIfAborted()
    return buffer.subarray(0, (await file.read(buffer)).bytesRead)
  }
  const decoder = new TextDecoder(encoding)
  for (let bytes = await next(); bytes.length > 0; bytes = await next()) yield decoder.decode(bytes, { stream: true })
  yield decoder.decode()
}

/**
 * Yields lines in batches, since awaiting each line would be slow on a large file. Of a line that has not ended yet,
 * only `maxChars` are kept.
 */
async function* linesOf(chunks: AsyncIterable<string>, maxChars: number): AsyncGenerator<string[]> {
  let partial = ''
  for await (const chunk of chunks) {
    const lines = (partial + chunk).split(/\r?\n/)
    partial = lines.pop()?.slice(0, maxChars) ?? ''
    yield lines
  }
  if (partial) yield [partial]
}
