// A writable folder that shows what one of the user's caches holds. No sandbox that we use can lay one over the other.

import { copyFileSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { orElse } from '../../runtime/util/shortage.ts'

/** `open`: a real folder, whose entries are asked about in turn. `link`: the user's own, which stays read-only. */
export type Treatment = 'open' | 'link' | 'copy' | 'skip'

/** `treat` is given the names from `from` down to an entry. A file that is to be opened is linked. Returns `to`. */
export function mirror(from: string, to: string, treat: (names: string[]) => Treatment, above: string[] = []): string {
  mkdirSync(to, { recursive: true })
  for (const entry of orElse([], () => readdirSync(from, { withFileTypes: true }))) {
    const [source, target, names] = [join(from, entry.name), join(to, entry.name), [...above, entry.name]]
    const treatment = treat(names)
    if (treatment === 'skip') continue
    // What cannot be shown is fetched again.
    orElse(undefined, () => {
      if (treatment === 'open' && entry.isDirectory()) mirror(source, target, treat, names)
      // Not a link, which could lead the copy to a hidden file.
      else if (treatment === 'copy' && entry.isFile()) copyFileSync(source, target)
      else symlinkSync(source, target)
    })
  }
  return to
}
