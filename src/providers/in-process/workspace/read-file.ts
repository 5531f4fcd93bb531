import type { FileHandle } from 'node:fs/promises'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'
import * as z from 'zod'
import { head } from '../../../runtime/util/text.ts'
import { defineTool, filePath } from './define.ts'
import { withFile } from './files.ts'

const PAGE_LINES = 2000
const LINE_CHARS = 2000
const CHUNK_BYTES = 64 * 1024
const CUT_MARKER = ' [line cut]'

export const readFile = defineTool({
  name: 'read_file',
  description:
    'Read a text file, one page at a time. Each line comes after its number and a tab, which are not part of the file.',
  input: z.object({
    path: filePath,
    offset: z.int().nonnegative().optional().describe('The first line to show, counted from 1'),
    limit: z.int().min(1).optional().describe(`The most lines to show (default ${PAGE_LINES})`),
  }),
  readOnly: true,
  run: ({ path, offset, limit = PAGE_LINES }, call) =>
    withFile(call.permit('read', path), async (file, { size }) => {
      const first = offset || 1
      const width = Math.min(limit === 1 ? Infinity : LINE_CHARS, call.maxChars - 50)
      const page: string[] = []
      const hints = new Set<string>()
      let charsLeft = call.maxChars
      let lineNumber = 0
      reading: for await (const lines of linesOf(textOf(file, size, call.signal), width + 2)) {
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
          if (cut && limit > 1) hints.add('[To see more of a cut line, read it alone with limit 1.]')
          if (cut && limit === 1) hints.add('[No more of this line fits in a result.]')
        }
      }
      if (lineNumber === 0) return '[The file is empty.]'
      if (lineNumber < first)
        throw new Error(`The file ends at line ${lineNumber}. Use an offset from 1 to ${lineNumber}.`)
      return [...page, ...hints].join('\n')
    }),
})

async function* textOf(file: FileHandle, size: number, signal: AbortSignal): AsyncGenerator<string> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES)
  const next = async (): Promise<Buffer> => {
    signal.throwIfAborted()
    return buffer.subarray(0, (await file.read(buffer)).bytesRead)
  }
  let bytes = await next()
  const decoder = new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8')
  for (let isFirstChunk = true; bytes.length > 0; isFirstChunk = false, bytes = await next()) {
    const text = decoder.decode(bytes, { stream: true })
    if (isFirstChunk && text.includes('\0'))
      throw new Error(`That is a binary file of ${size} bytes. Only text can be read.`)
    yield text
  }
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
