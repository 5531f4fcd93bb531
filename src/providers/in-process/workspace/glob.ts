import { stat } from 'node:fs/promises'
import * as z from 'zod'
import { argumentText, defineTool, type ToolContext } from './define.ts'
import { filesIn, flagsFor, isFolder, optionalText, parsePattern } from './file-pattern.ts'
import { locate } from './locate.ts'
import { Mistake } from './mistake.ts'

const MAX_FILES = 500
const NO_MATCH = 'No file matches. For all files in a folder use folder/**, also for one that git ignores.'
const NEAR_MATCH = 'No file matches exactly. These do but for letter case or look-alike characters:'

export const glob = defineTool({
  name: 'glob',
  description:
    'List the files that match a pattern, such as src/**/*.{ts,tsx}. One with no slash matches names at any depth. ' +
    'Skips links, and folders that git ignores unless it starts in one.',
  input: z.object({
    pattern: argumentText,
    path: optionalText.describe('The folder to start in'),
  }),
  readOnly: true,
  async run({ pattern, path }, call) {
    const root = path ? locate(call, 'read', path) : undefined
    if (root && !(await stat(root.path)).isDirectory()) throw new Mistake('path is a file. Give a folder, or no path.')
    const { folder, rest, notes } = parsePattern(call, pattern, root?.path)
    if (!isFolder(call, folder)) return `No file matches: ${call.show(folder)} is not a folder.`
    notes.push(...(root?.notes ?? []))
    const room = call.maxChars - notes.join('\n').length
    const exact = await list(filesIn(folder, flagsFor(rest), call), room, call)
    if (exact.length > 0) return [...exact, ...notes].join('\n')
    const near = await list(filesIn(folder, flagsFor(rest, { isLoose: true }), call), room, call)
    return [near.length > 0 ? NEAR_MATCH : NO_MATCH, ...near, ...notes].join('\n')
  },
})

async function list(paths: AsyncIterable<string>, maxChars: number, call: ToolContext): Promise<string[]> {
  const files: string[] = []
  let charsLeft = maxChars
  for await (const path of paths) {
    const shown = call.show(path)
    charsLeft -= shown.length + 1
    if (charsLeft < 0 || files.length === MAX_FILES)
      return [...files.sort(), `[More files match than these ${files.length}. Use a narrower pattern.]`]
    files.push(shown)
  }
  return files.sort()
}
