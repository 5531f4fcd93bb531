// The environment of a child's commands, whichever program runs them.

import { delimiter, join } from 'node:path'
import type { Scope } from '../runtime/contract/sandbox.ts'
import { worktreeAround } from '../runtime/git/layout.ts'
import { worktreeVariables } from '../runtime/ready/variables.ts'
import { macTools } from './caches/macos.ts'
import { cacheVariables } from './caches/variables.ts'
import { withFoldedNames } from '../runtime/util/environment.ts'
import { programFolders } from '../runtime/util/program-folders.ts'
import { shellQuote } from '../runtime/util/text.ts'
import { domainsOf } from './domains.ts'
import { policyOf } from './policy.ts'
import { realPathOrSelf } from './real-path.ts'
import { childEnvironment } from './subprocess/environment.ts'

type Variables = Record<string, string>

/** Hidden from sandboxed commands: the user's proxy URL may hold a password, and only our own proxy needs it. */
const PROXY_VARIABLE = /_PROXY$/i

const setAll = (names: string, value: string): Variables =>
  Object.fromEntries(names.split(' ').map((name) => [name, value]))

/** Nobody is there to answer. Git's own variables outrank `core.editor`, `sequence.editor` and `core.pager`. */
export const UNATTENDED: Readonly<Variables> = {
  ...setAll('EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GH_EDITOR HGEDITOR JJ_EDITOR SVN_EDITOR', 'true'),
  ...setAll('PAGER GIT_PAGER GH_PAGER MANPAGER SYSTEMD_PAGER', 'cat'),
  GIT_TERMINAL_PROMPT: '0',
  COREPACK_ENABLE_DOWNLOAD_PROMPT: '0',
}

/** A server that a git hook started has these, and they would lead git from a worktree to the user's repository. */
const NAMES_A_REPOSITORY = 'GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY'

/** Yarn 2 and later read only their own variables, and the sandbox's proxy is known only inside it. */
const YARN_PROXY =
  'if [ -n "${HTTP_PROXY-}" ]; then export YARN_HTTP_PROXY="$HTTP_PROXY" YARN_HTTPS_PROXY="$HTTP_PROXY"; fi'

export interface CommandEnvironment {
  /** For a program that can set variables for its commands alone. Leaves out the PATH. */
  variables(): Variables
  /**
   * Sets all of it, in bash or zsh. The PATH gains folders that the child can write, so this must run in the command's
   * own shell: whatever starts the sandbox must never search them.
   */
  script(): string
}

/**
 * `temporary` is the child's $TMPDIR, given if its commands are held to our policy. This writes to `caches`, by
 * default a folder in it, so call it once for each such folder, before a command could put a link in the way.
 */
export function commandEnvironment(scope: Scope, temporary?: string, caches?: string): CommandEnvironment {
  const { cwd, context } = scope
  const fixed = { ...UNATTENDED }
  const lines: string[] = []
  if (worktreeAround(cwd, realPathOrSelf(context.dataDir))) lines.push(`unset ${NAMES_A_REPOSITORY}`)
  if (temporary !== undefined && scope.sandbox !== 'full-access') {
    const policy = policyOf(scope)
    const own = caches ?? join(temporary, 'caches')
    Object.assign(fixed, { TMPDIR: temporary, GIT_OPTIONAL_LOCKS: '0' }, cacheVariables(scope, policy, own))
    if (process.platform === 'darwin') {
      const { variables, line } = macTools(own)
      Object.assign(fixed, variables)
      lines.push(line)
    }
    if (domainsOf(scope).length > 0 || scope.mayAsk) lines.push(YARN_PROXY)
    // To compare a file, Git LFS stores it, by default in the git directory.
    if (policy.gitDirectory === undefined) lines.push(addGitSetting(`lfs.storage=${join(temporary, 'lfs')}`))
  }
  // Asked anew each time, since the child may make a virtual environment.
  function current(): { variables: Variables; path?: string } {
    const { PATH: path, ...own } = worktreeVariables(cwd, context)
    return { variables: { ...fixed, ...own }, path }
  }
  return {
    variables: () => current().variables,
    script() {
      const { variables, path } = current()
      const assignments = Object.entries(variables).map(([name, value]) => `${name}=${shellQuote(value)}`)
      return [`export ${assignments.join(' ')}`, ...lines, ...(path ? changePath(scope, path) : [])].join('; ')
    },
  }
}

/** Adds to the settings that a sandbox may already give this way. */
function addGitSetting(setting: string): string {
  const earlier = '"${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }"'
  return `export GIT_CONFIG_PARAMETERS=${earlier}${shellQuote(shellQuote(setting))}`
}

/** Applies the difference alone, so that what an agent program or a login profile added to the PATH stays. */
function changePath({ context: { env } }: Scope, wanted: string): string[] {
  const given = programFolders(env)
  const folders = wanted.split(delimiter)
  const removed = given.filter((folder) => folder !== '' && !folders.includes(folder))
  const added = folders.filter((folder) => !given.includes(folder)).map((folder) => `${forBash(folder)}:`)
  return [
    'PATH=:$PATH:',
    ...removed.map(
      (folder) => `subagent_gone=${shellQuote(`:${forBash(folder)}:`)}; PATH=\${PATH//"$subagent_gone"/:}`,
    ),
    `PATH=\${PATH#:}; export PATH=${shellQuote(added.join(''))}"\${PATH%:}"`,
  ]
}

/** On Windows, bash spells C:\folder as /c/folder in its PATH. */
function forBash(folder: string): string {
  if (process.platform !== 'win32') return folder
  return folder.replaceAll('\\', '/').replace(/^(\w):/, (_, drive: string) => `/${drive.toLowerCase()}`)
}

/** What our own shell starts with, outside the sandbox. The `script` of its `commandEnvironment` adds the rest inside. */
export function environmentOf(workspace: Scope & { depth: number }, temporary: string): Variables {
  const scrubbed = childEnvironment(workspace, {})
  const plain = { TMPDIR: temporary, TERM: 'dumb', NO_COLOR: '1' }
  if (workspace.sandbox === 'full-access') return { ...workspace.context.env, ...scrubbed, ...plain }
  // With no sandbox there is no proxy of ours.
  if (process.platform === 'win32') return { ...scrubbed, ...plain }
  return { ...Object.fromEntries(Object.entries(scrubbed).filter(([name]) => !PROXY_VARIABLE.test(name))), ...plain }
}

/**
 * All of it at once, since no sandbox starts first. TEMP and TMP stay: the first Git Bash to start makes them the /tmp
 * of all the user's others.
 */
export function windowsEnvironment(workspace: Scope & { depth: number }, temporary: string): Variables {
  const { cwd, context } = workspace
  const all = withFoldedNames({
    PYTHONIOENCODING: 'utf-8',
    ...environmentOf(workspace, temporary.replaceAll('\\', '/')),
    ...UNATTENDED,
    ...worktreeVariables(cwd, context),
  })
  if (worktreeAround(cwd, realPathOrSelf(context.dataDir)))
    for (const name of NAMES_A_REPOSITORY.split(' ')) delete all[name]
  return all
}
