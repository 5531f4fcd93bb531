import { stat } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { argumentText, defineTool } from './define.ts'
import { ripgrep } from './ripgrep.ts'

const MAX_FILES = 500
const NO_MATCH = 'No file matches. For all files in a folder use folder/**, also for one that git ignores.'

export const glob = defineTool({
  name: 'glob',
  description:
    'List the files that match a pattern, such as src/**/*.{ts,tsx}. A pattern with no slash matches names at any ' +
    'depth. Skips links, and folders that git ignores unless the pattern starts in one.',
  input: z.object({ pattern: argumentText }),
  readOnly: true,
  async run({ pattern }, call) {
    const { base, rest } = split(pattern)
    const folder = call.permit('read', base)
    if (!(await stat(folder).catch(() => undefined))?.isDirectory()) {
      return `No file matches: ${call.show(folder)} is not a folder.`
    }
    const files: string[] = []
    let charsLeft = call.maxChars
    for await (const found of ripgrep({ folder, flags: ['--files', ...flagsFor(rest)], separator: '\0' }, call)) {
      const path = join(folder, found)
      if (call.policy.read(path).why) continue
      const shown = call.show(path)
      charsLeft -= shown.length + 1
      if (charsLeft < 0 || files.length === MAX_FILES) {
        return [...files.sort(), `[More files match than these ${files.length}. Use a narrower pattern.]`].join('\n')
      }
      files.push(shown)
    }
    return files.sort().join('\n') || NO_MATCH
  },
})

/** Splits a pattern into its literal leading folder, which the policy can check, and the pattern within that folder. */
function split(pattern: string): { base: string; rest: string } {
  if (pattern === '.') return { base: '.', rest: '**' }
  if (!pattern.includes('/')) return { base: '.', rest: `**/${pattern}` }
  const end = pattern.lastIndexOf('/', /[*?[{\\]|$/.exec(pattern)?.index) + 1
  return { base: pattern.slice(0, end) || '.', rest: pattern.slice(end) || '**' }
}

function flagsFor(rest: string): string[] {
  // Pass no glob for a pattern that matches everything: in ripgrep a glob overrides .gitignore for whatever it matches.
  if (/^\*\*(\/\*\*?)?$/.test(rest)) return []
  const depth = rest.includes('**') ? [] : [`--max-depth=${rest.split('/').length}`]
  return [`--glob=/${rest}`, ...depth]
}
