// Splits git's patch by file.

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

function pathOf(section: string): string {
  // No line of a file can pass for this one, since each has a sign before it.
  const renamed = /\nrename to ([^\n]*)/.exec(section)?.[1]
  if (renamed !== undefined) return unquote(renamed)
  // The title is "a/PATH b/PATH", and a path may have spaces.
  const title = /^diff --git ([^\n]*)/.exec(section)?.[1] ?? ''
  return unquote(title.slice((title.length + 1) / 2)).slice('b/'.length)
}

/** Each file's part, by its new path. What comes before the first is dropped. */
export function patchesByPath(patch: string): Map<string, string> {
  const found = new Map<string, string>()
  // Not the `m` flag, which would also take a carriage return in a file's line for the start of one.
  for (const section of patch.split(/(?<=\n)(?=diff --git )/).filter((each) => each.startsWith('diff --git '))) {
    const path = pathOf(section)
    // A file that became a link has two sections.
    found.set(path, (found.get(path) ?? '') + section)
  }
  return found
}
