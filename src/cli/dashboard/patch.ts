// Gives each file of a diff its part of git's patch.

import type { ChangedFile } from '../../runtime/contract/events.ts'

/** `hunks` is absent for a file that the patch leaves out, or that lies past where it was cut. */
export type ShownFile = ChangedFile & { hunks?: string[] }

const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }

/** git writes an unusual name as a C string, with octal escapes for the bytes of UTF-8. */
function unquote(name: string): string {
  if (!name.startsWith('"')) return name
  const bytes = Buffer.from(name.slice(1, -1))
    .toString('latin1')
    .replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
      code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
    )
  return Buffer.from(bytes, 'latin1').toString()
}

function hunksByPath(patch: string): Map<string, string[]> {
  const found = new Map<string, string[]>()
  // Not the `m` flag, which would also take a carriage return in a file's line for the start of one.
  for (const section of `\n${patch}`.split('\ndiff --git ').slice(1)) {
    const [title = '', ...lines] = section.split('\n')
    const start = lines.findIndex((line) => line.startsWith('@@'))
    const [header, body] = start < 0 ? [lines, []] : [lines.slice(0, start), lines.slice(start)]
    const renamed = header.find((line) => line.startsWith('rename to '))?.slice('rename to '.length)
    // Otherwise the title is "a/PATH b/PATH", and a path may have spaces.
    const path = renamed ? unquote(renamed) : unquote(title.slice((title.length + 1) / 2)).slice('b/'.length)
    // A file that became a link has two sections.
    found.set(path, [...(found.get(path) ?? []), ...body.filter((line) => /^[ +\-@\\]/.test(line))])
  }
  return found
}

/** A runtime of release 0.1.0 gives no `files`, so they are counted from what there is of the patch. */
export function filesOf(patch: string, files: ChangedFile[] | undefined): ShownFile[] {
  const hunksOf = hunksByPath(patch)
  if (files) return files.map((file) => ({ ...file, hunks: hunksOf.get(file.path) }))
  return [...hunksOf].map(([path, hunks]) => {
    const count = (sign: string): number => hunks.filter((line) => line.startsWith(sign)).length
    return { path, status: 'modified', lines: { added: count('+'), deleted: count('-') }, hunks }
  })
}
