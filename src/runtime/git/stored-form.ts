// Finds the files that a checkout has left as git stores them: encrypted, or as pointers.

import { closeSync, lstatSync, openSync, readSync } from 'node:fs'
import { basename, join } from 'node:path'
import { listed } from '../util/text.ts'
import { fieldsOf, type Git } from './git.ts'
import { filtersFor } from './queries.ts'

const STORED_FORMS = [
  { start: 'version https://git-lfs', what: 'Git LFS pointers', fix: 'Install git-lfs and run "git lfs pull"' },
  { start: '\0GITCRYPT\0', what: 'encrypted', fix: 'Install git-crypt and run "git-crypt unlock"' },
]

function startOf(file: string): string {
  if (!lstatSync(file, { throwIfNoEntry: false })?.isFile()) return ''
  const [bytes, fd] = [Buffer.alloc(32), openSync(file, 'r')]
  try {
    return bytes.toString('latin1', 0, readSync(fd, bytes))
  } finally {
    closeSync(fd)
  }
}

/** Each tracked file that has a filter, with its name. */
export async function filteredFiles(git: Git): Promise<Map<string, string>> {
  const files = fieldsOf(await git(['ls-files', '-z']))
  const mayHaveFilters = git.filters.overrides.length > 0 || files.some((file) => basename(file) === '.gitattributes')
  return filtersFor(git, mayHaveFilters ? files : [])
}

export function storedFormNotes(top: string, files: string[]): string[] {
  const starts = files.map((file) => startOf(join(top, file)))
  return STORED_FORMS.flatMap(({ start, what, fix }) => {
    const found = files.filter((_, index) => starts[index]?.startsWith(start))
    return found.length > 0
      ? [`These files are ${what} in the worktree: ${listed(found)}. ${fix} in the parent's checkout.`]
      : []
  })
}
