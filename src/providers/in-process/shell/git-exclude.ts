// Hides placeholders from git while they exist, by a block of lines in the repository's `info/exclude`.

import { randomBytes } from 'node:crypto'
import { appendFileSync, existsSync, lstatSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join, relative, resolve, sep } from 'node:path'
import { fieldsOf, gitIn } from '../../../runtime/git/git.ts'
import { renameSync } from '../../../runtime/util/busy-files.ts'
import { withTimeout } from '../../../runtime/util/in-time.ts'
import { makeFolderIn } from '../../../runtime/util/make-folder.ts'
import { withAncestors } from '../../../runtime/util/paths.ts'
import { orElse } from '../../../runtime/util/shortage.ts'

/** Git blocks for ever on a `.gitignore` that is a named pipe. */
const GIT_TIMEOUT_MS = 5000
const MAX_ANSWERS = 256

/** Marks all the blocks of this process, so that its cleaners, which run at once, all write the same result. */
const MARK = `subagent-mcp ${randomBytes(4).toString('hex')}`

/** The `sed` program that takes them out. */
export const REMOVE_BLOCKS = `/^# ${MARK}:/,/^# end of ${MARK}/d`

export interface Repository {
  top: string
  index: string
  excludeFile: string
}

export function repositoryAround(folder: string): Repository | undefined {
  for (const top of withAncestors(folder)) {
    // In a worktree or a submodule, `.git` is a file that names the git directory.
    const named = smallFile(join(top, '.git'))?.replace('gitdir:', '').trim()
    const gitDirectory = resolve(top, named ?? '.git')
    if (!existsSync(join(gitDirectory, 'HEAD'))) continue
    const common = resolve(gitDirectory, smallFile(join(gitDirectory, 'commondir'))?.trim() ?? '.')
    // A command can leave such files in node_modules, and so name any folder.
    if (top.split(sep).includes('node_modules') || !existsSync(join(common, 'objects'))) continue
    return { top, index: join(gitDirectory, 'index'), excludeFile: join(common, 'info', 'exclude') }
  }
  return undefined
}

/** Returns a function that undoes it, in the file's new place if given one. Where it cannot be done, `shownByGit` tells. */
export function excludeFromGit({ top, excludeFile }: Repository, paths: string[]): (movedTo?: string) => void {
  const patterns = paths
    .filter((path) => !/[\r\n]/.test(path))
    .map((path) => `/${relative(top, path).replace(/[\\*?[ ]/g, '\\$&')}\n`)
  const block = `# ${MARK}: placeholders of a running command. Safe to delete.\n${patterns.join('')}# end of ${MARK}\n`
  // As bytes, since the user's own lines need not be UTF-8.
  const read = (file = excludeFile): Buffer => (existsSync(file) ? readFileSync(file) : Buffer.alloc(0))
  orElse(undefined, () => {
    if (patterns.length === 0 || lstatSync(excludeFile, { throwIfNoEntry: false })?.isFile() === false) return
    makeFolderIn(dirname(dirname(excludeFile)), dirname(excludeFile), 0o777)
    appendFileSync(excludeFile, /[^\n]$/.test(read().toString()) ? `\n${block}` : block)
  })
  return (file = excludeFile) =>
    orElse(undefined, () => {
      const stats = lstatSync(file)
      const text = stats.isFile() ? read(file) : Buffer.alloc(0)
      const start = text.indexOf(block)
      if (start < 0) return
      // By a rename, so that git never reads the file without the user's own lines.
      const next = `${file}.${process.pid}`
      const rest = Buffer.concat([text.subarray(0, start), text.subarray(start + Buffer.byteLength(block))])
      writeFileSync(next, rest, { mode: stats.mode })
      renameSync(next, file)
    })
}

const answers = new Map<string, string[]>()

/**
 * Those of the excluded `files` that git would show all the same: it tracks them, or a `.gitignore` takes them back.
 * Every command asks, so the answer is kept until one of those changes.
 */
export async function shownByGit(
  { top, index, excludeFile }: Repository,
  files: string[],
  env: Record<string, string>,
): Promise<string[]> {
  const ignoreFiles = [...new Set(files.flatMap((file) => withAncestors(dirname(file))))].map((folder) =>
    join(folder, '.gitignore'),
  )
  const versions = [index, ...ignoreFiles].map((file) =>
    orElse(undefined, () => lstatSync(file, { throwIfNoEntry: false })?.ctimeMs),
  )
  const question = JSON.stringify([files, versions, smallFile(excludeFile)?.includes(MARK)])
  const answer = answers.get(question) ?? (await notIgnored(files, top, env))
  if (answers.size >= MAX_ANSWERS) answers.clear()
  // All of them may also mean that git failed this once.
  if (answer.length < files.length) answers.set(question, answer)
  return answer
}

export async function notIgnored(files: string[], root: string, env: Record<string, string>): Promise<string[]> {
  if (files.length === 0) return []
  const list = gitIn(root, env)
    .then((git) => git(['check-ignore', '-z', '--stdin'], files.join('\0')))
    .then(fieldsOf)
    // `check-ignore` fails outside a repository, and when nothing is ignored.
    .catch(() => [])
  const ignored = new Set(await withTimeout(GIT_TIMEOUT_MS, list))
  return files.filter((file) => !ignored.has(file))
}

function smallFile(path: string): string | undefined {
  return orElse(undefined, () => {
    const stats = lstatSync(path, { throwIfNoEntry: false })
    return stats?.isFile() && stats.size < 1024 * 1024 ? readFileSync(path, 'utf8') : undefined
  })
}
