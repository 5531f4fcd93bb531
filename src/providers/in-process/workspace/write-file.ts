import { sep } from 'node:path'
import * as z from 'zod'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { commons } from '../../../runtime/util/commons.ts'
import { defineTool, filePath } from './define.ts'
import { replaceFile, withFile } from './files.ts'
import { locateForWriting } from './locate.ts'
import { Mistake } from './mistake.ts'
import { isBinary, MAX_EDIT_BYTES, textFileOf, withLineEnds } from './text-file.ts'

export const writeFile = defineTool({
  name: 'write_file',
  description:
    'Create a file, with any missing folders, or replace all of one. It keeps its line ends and encoding unless ' +
    'exact is set. To change part of a file, use edit_file.',
  input: z.object({
    path: filePath.refine((path) => !path.endsWith('/') && !path.endsWith(sep), 'name a file, not a folder'),
    content: z.string(),
    exact: z.boolean().optional(),
  }),
  readOnly: false,
  run({ path: asked, content, exact }, call) {
    const { path, notes } = exact ? { path: call.permit('write', asked), notes: [] } : locateForWriting(call, asked)
    return commons.exclusively(path, async () => {
      const old = exact ? undefined : await oldBytes(path)
      const { bytes, note } = old && !isBinary(old) ? storedLike(old, content) : { bytes: Buffer.from(content) }
      call.signal.throwIfAborted()
      const done = await replaceFile(path, bytes, call.mayMake)
      call.changed(path)
      const verb = done === 'created' ? 'Created' : 'Replaced'
      return [`${verb} ${call.show(path)} (${bytes.length} bytes).`, ...(note ? [note] : []), ...notes].join('\n')
    })
  },
})

/** Nothing for a new file, or for one that the model cannot have read whole. */
function oldBytes(path: string): Promise<Buffer | undefined> {
  return withFile(path, async (file, { size }) => (size <= MAX_EDIT_BYTES ? file.readFile() : undefined)).catch(
    (error: unknown) => {
      if (errnoOf(error) === 'ENOENT' || errnoOf(error) === 'EACCES') return undefined
      throw error
    },
  )
}

/** read_file shows neither the encoding nor the line ends, so the model cannot be asked to repeat them. */
function storedLike(old: Buffer, content: string): { bytes: Buffer; note?: string } {
  const file = textFileOf(old)
  const crlfs = file.text.split('\r\n').length - 1
  const lineEnd = crlfs * 2 > file.text.split('\n').length - 1 ? '\r\n' : '\n'
  const text = content.includes('\r\n') ? content : withLineEnds(content, file.text, lineEnd)
  if (file.encoding === 'unknown' && /\P{ASCII}/u.test(content)) {
    throw new Mistake(
      'The file is not UTF-8 and its encoding is unknown, so this could destroy its letters outside ASCII. ' +
        'Use edit_file on its ASCII parts, convert it with iconv, or set exact to replace it with UTF-8.',
    )
  }
  const isMarked = file.encoding !== 'UTF-8' && file.encoding !== 'unknown'
  const kept = [...(text === content ? [] : ['CRLF line ends']), ...(isMarked ? [file.encoding] : [])]
  return {
    bytes: file.toBytes(isMarked ? text.replace(/^\ufeff/, '') : text),
    ...(kept.length > 0 && { note: `[It keeps ${kept.join(' and ')}.]` }),
  }
}
