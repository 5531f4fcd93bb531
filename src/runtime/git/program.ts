// Finds the git to run, and the folders from which it may start its filters and helpers.

import { existsSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { NOT_FROM_CURRENT_FOLDER } from '../util/command-line.ts'
import { type Environment, variable, WINDOWS_VARIABLE, withFoldedNames } from '../util/environment.ts'
import { programAt, realPath, workspaceTest } from '../util/find-program.ts'
import { homeOf, isWithin } from '../util/paths.ts'
import { programFolders, usualFolders } from '../util/program-folders.ts'

const PASSED_ON =
  /^(HOME|XDG_CONFIG_HOME|TMPDIR|DEVELOPER_DIR|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL))$/
/** Where `xcode-select` keeps its choice, and where macOS looks without one. */
const DEVELOPER_TOOLS = [
  '/var/select/developer_dir',
  '/var/db/xcode_select_link',
  '/Applications/Xcode.app/Contents/Developer',
  '/Library/Developer/CommandLineTools',
]
const APPLE_STUB = '/usr/bin/git'
/** One worktree finds git a dozen times, and a look at the PATH takes long where it has a network's or WSL's drives. */
const KEPT_MS = 10_000

/** A folder and its real path. */
type Folder = [path: string, real: string]

let last: { key: string; until: number; folders: Folder[] } | undefined

export interface GitProgram {
  path: string
  /** The folders on its PATH. */
  folders: string[]
  /** The part of the environment that it gets. */
  env: Environment
}

/** Its message has the cause and the fix. */
export class NoGit extends Error {}

/** Throws `NoGit` if there is none. */
export function findGit(cwd: string, given: Environment): GitProgram {
  const isTheirs = workspaceTest({ env: given, workspace: cwd })
  const folders = outsideProjects(given).flatMap(([path, real]) => (isTheirs(path, real) ? [] : path))
  const passed = Object.entries(withFoldedNames(given)).filter(
    ([name]) => PASSED_ON.test(name) || WINDOWS_VARIABLE.test(name),
  )
  const env = {
    ...Object.fromEntries(passed),
    ...(process.platform === 'win32' && NOT_FROM_CURRENT_FOLDER),
    PATH: folders.join(delimiter),
  }
  let hasStub = false
  for (const folder of folders) {
    // Not a batch file, which could not be given every argument.
    const path = programAt(join(folder, 'git'), '.exe')
    if (!path || isTheirs(path)) continue
    if (!isStub(path, given)) return { path, folders, env }
    hasStub = true
  }
  throw new NoGit(
    hasStub
      ? `${APPLE_STUB} is only a stub until Apple's command line tools are installed. Run "xcode-select --install" in Terminal, or install Xcode from the App Store and open it once`
      : 'git is not on the PATH or in its usual folders, outside a repository. Install it from git-scm.com',
  )
}

/**
 * Git also runs in clones and git directories, far from the workspace, so no checkout's folders count. Homebrew, nvm and
 * a home with its dotfiles in git are checkouts too, and hold the home or a usual folder.
 */
function outsideProjects(env: Environment): Folder[] {
  const [home, all] = [homeOf(env), programFolders(env)]
  const key = JSON.stringify([home, all])
  if (last?.key === key && performance.now() < last.until) return last.folders
  const installed = [home, ...usualFolders(env)]
  const isInProject = (folder: string): boolean =>
    folder !== dirname(folder) &&
    ((existsSync(join(folder, '.git')) && !installed.some((each) => isWithin(folder, realPath(each)))) ||
      isInProject(dirname(folder)))
  const folders = all.map((path): Folder => [path, realPath(path)]).filter(([, real]) => !isInProject(real))
  last = { key, until: performance.now() + KEPT_MS, folders }
  return folders
}

/** Running it would open a dialog that offers the tools, each time. */
function isStub(path: string, env: Environment): boolean {
  if (process.platform !== 'darwin' || path !== APPLE_STUB) return false
  const chosen = variable(env, 'DEVELOPER_DIR')
  const tools = chosen ? [chosen, join(chosen, 'Contents/Developer')] : DEVELOPER_TOOLS
  return !tools.some((folder) => existsSync(join(folder, 'usr/bin/git')))
}
