// Finds the git to run, and the folders from which it may start its filters and helpers.

import { existsSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { NOT_FROM_CURRENT_FOLDER } from '../util/command-line.ts'
import { type Environment, variable, WINDOWS_VARIABLE, withFoldedNames } from '../util/environment.ts'
import { isFromWorkspace, programAt, trustedFolders } from '../util/find-program.ts'
import { homeOf, isWithin, realFolder } from '../util/paths.ts'
import { usualFolders } from '../util/program-folders.ts'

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
  const searcher = { env: given, workspace: cwd }
  const installed = [homeOf(given), ...usualFolders(given)]
  const folders = trustedFolders(searcher).filter((folder) => !isInProject(folder, installed))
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
    if (!path || isFromWorkspace(path, searcher)) continue
    if (!isStub(path, given)) return { path, folders, env }
    hasStub = true
  }
  throw new NoGit(
    hasStub
      ? `${APPLE_STUB} is only a stub until Apple's command line tools are installed. Run "xcode-select --install" in Terminal, or install git with Homebrew`
      : 'git is not on the PATH or in its usual folders, outside a repository. Install it from git-scm.com',
  )
}

/**
 * Git also runs in clones and git directories, far from the workspace, so no checkout's folders count. Homebrew, nvm and
 * a home with its dotfiles in git are checkouts too, and hold one of `installed`.
 */
function isInProject(folder: string, installed: string[]): boolean {
  for (let above = realFolder(folder) ?? folder; above !== dirname(above); above = dirname(above))
    if (existsSync(join(above, '.git')) && !installed.some((each) => isWithin(above, realFolder(each) ?? each)))
      return true
  return false
}

/** Running it would open a dialog that offers the tools, each time. */
function isStub(path: string, env: Environment): boolean {
  if (process.platform !== 'darwin' || path !== APPLE_STUB) return false
  const chosen = variable(env, 'DEVELOPER_DIR')
  const tools = chosen ? [chosen, join(chosen, 'Contents/Developer')] : DEVELOPER_TOOLS
  return !tools.some((folder) => existsSync(join(folder, 'usr/bin/git')))
}
