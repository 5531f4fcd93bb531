import type { FileHandle } from 'node:fs/promises'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'
import * as z from 'zod'
import { head } from '../../../runtime/util/text.ts'
import { defineTool, filePath } from './define.ts'
import { withFile } from './files.ts'

const PAGE_LINES = 2000
const LINE_CHARS = 2000
const CHUNK_BYTES = 64 * 1024
const CUT = ' [line cut]'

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
      const width = Math.min(limit === 1 ? Infinity : LINE_CHARS, call.room - 50)
      const page: string[] = []
      const hints = new Set<string>()
      let room = call.room
      let number = 0
      reading: for await (const lines of linesOf(textOf(file, size, call.signal), width + 2)) {
        for (const line of lines) {
          if (++number < first) continue
          const cut = line.length > width
          const row = `${number}\t${head(line, width)}${cut ? CUT : ''}`
          room -= row.length + 1
          if (room < 0 || page.length === limit) {
            hints.add(`[The file goes on (${size} bytes in all). Continue with offset ${number}.]`)
            break reading
          }
          page.push(row)
          if (cut && limit > 1) hints.add('[To see more of a cut line, read it alone with limit 1.]')
          if (cut && limit === 1) hints.add('[No more of this line fits in a result.]')
        }
      }
      if (number === 0) return '[The file is empty.]'
      if (number < first) throw new Error(`The file ends at line ${number}. Use an offset from 1 to ${number}.`)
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
  for (let start = true; bytes.length > 0; start = false, bytes = await next()) {
    const text = decoder.decode(bytes, { stream: true })
    if (start && text.includes('\0')) throw new Error(`That is a binary file of ${size} bytes. Only text can be read.`)
    yield text
  }
  yield decoder.decode()
}

/** Lines in batches, since awaiting each would crawl through a large file. Keeps `keep` characters of an open one. */
async function* linesOf(chunks: AsyncIterable<string>, keep: number): AsyncGenerator<string[]> {
  let open = ''
  for await (const chunk of chunks) {
    const lines = (open + chunk).split(/\r?\n/)
    open = lines.pop()?.slice(0, keep) ?? ''
    yield lines
  }
  if (open) yield [open]
}
