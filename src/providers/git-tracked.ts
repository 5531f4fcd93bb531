// Asks git which files it tracks. The path policy is synchronous, so this is too, and it remembers the answers.
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync, statSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import type { Context } from '../runtime/contract/settings.ts'
import { findGit } from '../runtime/git/program.ts'
import { isWithin } from '../runtime/util/paths.ts'
import { orElse } from '../runtime/util/shortage.ts'

const TIMEOUT_MS = 5000
const MAX_ANSWERS = 256
/** Asking again at once could block each call for the whole timeout. */
const FAILURE_MS = 30_000

const answers = new Map<string, { tracked: string[]; until: number }>()

/** Those of the real `paths` that the repository around `folder` tracks. None if git cannot say. */
export function trackedFiles(folder: string, paths: string[], context: Context): string[] {
  const repository = repositoryAround(folder)
  if (!repository) return []
  const { root, indexVersion } = repository
  const names = paths.filter((path) => isWithin(root, path) && existsSync(path)).map((path) => relative(root, path))
  if (names.length === 0) return []
  const question = JSON.stringify([root, indexVersion, names])
  const known = answers.get(question)
  if (known && known.until > performance.now()) return known.tracked
  const tracked = orElse(undefined, () => listTracked(root, names, context))
  if (answers.size >= MAX_ANSWERS) answers.clear()
  answers.set(question, { tracked: tracked ?? [], until: tracked ? Infinity : performance.now() + FAILURE_MS })
  return tracked ?? []
}

function repositoryAround(folder: string): { root: string; indexVersion: string } | undefined {
  const index = orElse(undefined, () => {
    const dotGit = join(folder, '.git')
    // In a linked worktree or a submodule it is a file that names the git directory.
    const isFile = statSync(dotGit, { throwIfNoEntry: false })?.isFile()
    const gitDirectory = isFile ? resolve(folder, readFileSync(dotGit, 'utf8').replace('gitdir:', '').trim()) : dotGit
    return statSync(join(gitDirectory, 'index'), { throwIfNoEntry: false })
  })
  if (index) return { root: folder, indexVersion: `${index.ino} ${index.size} ${index.ctimeMs}` }
  return dirname(folder) === folder ? undefined : repositoryAround(dirname(folder))
}

function listTracked(root: string, names: string[], context: Context): string[] {
  const git = findGit(root, context.env)
  // The repository is not trusted. A file monitor and a fetch are the two ways in which `ls-files` could run its code.
  const args = ['-c', 'core.fsmonitor=false', '--literal-pathspecs', 'ls-files', '-z', '--', ...names]
  const env = { ...git.env, GIT_ALLOW_PROTOCOL: 'none' }
  const listed = execFileSync(git.path, args, { cwd: root, env, stdio: 'pipe', timeout: TIMEOUT_MS, windowsHide: true })
  return listed
    .toString()
    .split('\0')
    .slice(0, -1)
    .map((name) => join(root, name))
}
