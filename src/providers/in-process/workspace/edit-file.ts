import * as z from 'zod'
import { defineTool, filePath } from './define.ts'
import { exclusively, replaceFile, withFile } from './files.ts'
import { locate } from './locate.ts'
import { replaceText } from './replace.ts'
import { MAX_EDIT_BYTES } from './text-file.ts'

const NEAR_MATCH =
  "[old_text matched but for blanks or look-alike characters. The file's own, and its indentation, are kept.]"

export const editFile = defineTool({
  name: 'edit_file',
  description:
    'Replace text in a file. old_text must match in exactly one place, indentation included, ' +
    'unless replace_all is set. The file keeps its line ends and encoding.',
  input: z.object({
    path: filePath,
    old_text: z.string().min(1, 'give the text to replace, or create the file with write_file'),
    new_text: z.string(),
    replace_all: z.boolean().optional(),
  }),
  readOnly: false,
  run({ path: asked, old_text, new_text, replace_all = false }, call) {
    const { path, notes } = locate(call, 'write', asked)
    return exclusively(path, async () => {
      const before = await withFile(path, (file, { size }) => {
        if (size <= MAX_EDIT_BYTES) return file.readFile()
        throw new Error(`The file has ${size} bytes, and edit_file takes 10 MB. Describe the change in your answer.`)
      })
      const { bytes, count, isExact } = replaceText(before, { from: old_text, to: new_text, all: replace_all })
      call.signal.throwIfAborted()
      await replaceFile(path, bytes)
      call.changed(path)
      const done = `Edited ${call.show(path)} in ${count} ${count === 1 ? 'place' : 'places'}.`
      return [done, ...(isExact ? [] : [NEAR_MATCH]), ...notes].join('\n')
    })
  },
})
