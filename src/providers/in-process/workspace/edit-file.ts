import * as z from 'zod'
import { messageOf, parseArguments } from '../../../runtime/contract/errors.ts'
import { commons } from '../../../runtime/util/commons.ts'
import { defineTool, filePath } from './define.ts'
import { replaceFile, withFile } from './files.ts'
import { locate } from './locate.ts'
import { Mistake } from './mistake.ts'
import { type Replaced, replaceText } from './replace.ts'
import { MAX_EDIT_BYTES } from './text-file.ts'

const MAX_EDITS = 100
const NEAR_MATCH =
  "[old_text matched but for blanks or look-alike characters. The file's own, and its indentation, are kept.]"

const edit = z.strictObject({
  old_text: z.string().min(1, 'give the text to replace, or create the file with write_file'),
  new_text: z.string(),
  replace_all: z.boolean().optional(),
})

export const editFile = defineTool({
  name: 'edit_file',
  description:
    'Replace text in a file. old_text must match in exactly one place, indentation included, ' +
    'unless replace_all is set. The file keeps its line ends and encoding.',
  advertised: z.object({ path: filePath, ...edit.shape }),
  input: z
    .object({
      path: filePath,
      old_text: z.string().optional(),
      new_text: z.string().optional(),
      replace_all: z.boolean().optional(),
      edits: z.array(edit).min(1).max(MAX_EDITS).optional(),
    })
    .refine(
      ({ edits, old_text, new_text, replace_all }) => !edits || !(old_text || new_text || replace_all),
      'with edits, put old_text, new_text and replace_all in its items',
    ),
  readOnly: false,
  run({ path: asked, edits: several, ...one }, call) {
    const edits = several ?? [parseArguments(edit, one)]
    const { path, notes } = locate(call, 'write', asked)
    return commons.exclusively(path, async () => {
      const before = await withFile(path, (file, { size }) => {
        if (size <= MAX_EDIT_BYTES) return file.readFile()
        throw new Mistake(`The file has ${size} bytes, and edit_file takes 10 MB. Describe the change in your answer.`)
      })
      const { bytes, count, isExact } = applyInOrder(before, edits)
      call.signal.throwIfAborted()
      await replaceFile(path, bytes)
      call.changed(path)
      const done = `Edited ${call.show(path)} in ${count} ${count === 1 ? 'place' : 'places'}.`
      return [done, ...(isExact ? [] : [NEAR_MATCH]), ...notes].join('\n')
    })
  },
})

function applyInOrder(bytes: Buffer, edits: z.infer<typeof edit>[]): Replaced {
  let done: Replaced = { bytes, count: 0, isExact: true }
  for (const [index, { old_text: from, new_text: to, replace_all: all = false }] of edits.entries()) {
    try {
      const next = replaceText(done.bytes, { from, to, all })
      done = { bytes: next.bytes, count: done.count + next.count, isExact: done.isExact && next.isExact }
    } catch (error) {
      if (edits.length === 1 || !(error instanceof Mistake)) throw error
      throw new Mistake(`Edit ${index + 1} of ${edits.length} failed, so none was made. ${messageOf(error)}`)
    }
  }
  return done
}
