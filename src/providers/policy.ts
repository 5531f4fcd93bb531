import { delimiter, isAbsolute, join, relative, resolve, sep } from 'node:path'
import { homeOf, isWithin } from '../runtime/util/paths.ts'
import type { Context, Sandbox } from '../runtime/contract/settings.ts'
import { inGitDirectory, reachedByGit } from './git-paths.ts'
import { realPathOf, realPathOrSelf, under } from './real-path.ts'

/** Files and folders, at any depth, from which git, a host, an agent or a shell takes commands or rights. */
export const PROTECTED_NAMES: readonly string[] = [
  '.git .gitconfig .gitmodules .githooks .husky .config/git',
  '.agents .claude .claude.json .codex .continue .copilot .cursor .dsh .gemini .kiro .roo .windsurf',
  '.opencode opencode.json opencode.jsonc .config/opencode .config/subagent-mcp',
  '.mcp.json claude_desktop_config.json .github/agents .github/hooks .idea .vscode .zed',
  '.profile .bashrc .bash_aliases .bash_login .bash_logout .bash_profile .cshrc .kshrc .tcshrc',
  '.zlogin .zlogout .zprofile .zshenv .zshrc .config/fish .envrc .ripgreprc',
].flatMap((group) => group.split(' '))

const CREDENTIAL_STORES = [
  '.ssh .gnupg .password-store .netrc _netrc .git-credentials .pgpass .my.cnf .vault-token',
  '.aws .azure .kube .oci .docker/config.json .terraform.d/credentials.tfrc.json',
  '.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml',
  '.claude.json .claude/.credentials.json .codex/auth.json .codex/config.toml .cursor/mcp.json',
  // What a `setup` that was killed leaves beside them.
  '.claude.json.subagent-new .codex/config.toml.subagent-new .cursor/mcp.json.subagent-new',
  '.dsh/.credentials.yaml .dsh/.env .gemini/oauth_creds.json .gemini/.env .cache/huggingface/token .bash_history .zsh_history',
  '.config/gcloud .config/gh .config/git/credentials .config/github-copilot .config/op',
  '.local/share/keyrings .local/share/opencode/auth.json Library/Keychains',
].flatMap((group) => group.split(' '))

/** The variables that move a folder of those stores out of the home. */
const MOVED_BY = Object.entries({
  '.config/': 'XDG_CONFIG_HOME',
  '.local/share/': 'XDG_DATA_HOME',
  '.claude/': 'CLAUDE_CONFIG_DIR',
  '.codex/': 'CODEX_HOME',
  '.dsh/': 'DSH_HOME',
})

export interface Scope {
  /** A real path. */
  cwd: string
  sandbox: Sandbox
  context: Context
}

export interface Verdict {
  /** The real path that was judged. Act on this one, never on the one that was asked for. */
  path: string
  /** Present when refused: the cause, and what would allow it. */
  why?: string
}

/** What a child may touch. It describes the disk as it was when it was made, so make one for each use. */
export interface Policy {
  /** Where it may write. Absent: anywhere. */
  writeRoots?: string[]
  /** Neither read nor written. */
  unreadable: string[]
  /** Usable although they lie in the unreadable data directory. */
  exempt: string[]
  /** Never written, though under a write root. They need not exist, and `PROTECTED_NAMES` also hold further down. */
  protectedPaths(): string[]
  /** A path is absolute, relative to the child's directory, or starts with `~`. Throws on a loop of links. */
  read(path: string): Verdict
  write(path: string): Verdict
}

interface Rule {
  path: string
  what: string
}

export function policyOf({ cwd, sandbox, context }: Scope): Policy {
  const home = homeOf(context.env)
  const locate = (path: string): string =>
    under(
      cwd,
      path.replace(/^~(?=[\\/]|$)/, () => home),
    )
  if (sandbox === 'full-access') {
    const allow = (path: string): Verdict => ({ path: realPathOf(locate(path)) })
    return { unreadable: [], exempt: [], protectedPaths: () => [], read: allow, write: allow }
  }

  const { workspace, settings, settingsFile } = context
  const takes = (wider: Sandbox): string =>
    `That takes a child started with the ${wider} sandbox; "sandbox" in ${settingsFile}, or SUBAGENT_SANDBOX, sets the widest.`
  const lift = takes('full-access')
  const data = rule(context.dataDir, "subagent-mcp's data directory")
  const secrets = [
    data,
    rule(settingsFile, "subagent-mcp's settings file"),
    rule('/proc', 'the process table, which shows environments'),
    ...credentialStores(home, context.env).map((store) => rule(store, 'a credential store')),
  ]
  const exempt = [...new Set([cwd, workspace].flatMap((folder) => workFolderOf(folder, data.path) ?? []))]
  const readRoots = [...new Set([cwd, ...exempt, workspace, ...settings.allowedRoots.map(realPathOrSelf)])]
  const isExempt = (path: string): boolean => exempt.some((folder) => isWithin(folder, path))

  function secrecy(path: string): string | undefined {
    const secret = secrets.find((each) => covers(each.path, path) && !(each === data && isExempt(path)))
    return secret && `it belongs to ${secret.what}. ${lift}`
  }

  function whyNotRead(path: string): string | undefined {
    if (readRoots.some((root) => isWithin(root, path))) return undefined
    const fix = `The user can add its folder to allowedRoots in ${settingsFile}.`
    return `it is outside the folders that you may read (${readRoots.join(', ')}). ${fix}`
  }

  const namedIn = (folders: string[]): string[] =>
    [...new Set(folders)].flatMap((folder) => PROTECTED_NAMES.map((name) => join(folder, name)))

  /** What no name gives away: plugins, programs, and configuration that is kept somewhere else. */
  function protectedTargets(): Rule[] {
    const programs = (context.env.PATH ?? '')
      .split(delimiter)
      .filter((folder) => isAbsolute(folder))
      .map((folder) => rule(folder, `${folder}, a folder on the PATH, from which programs start outside the sandbox`))
    // The sandbox library runs this program from the runtime's own PATH, where an entry may even be relative.
    const lookups = (process.env.PATH ?? '')
      .split(delimiter)
      .map((folder) => rule(resolve(folder, 'which'), 'the programs that start the sandbox'))
    const gits = [...new Set([cwd, workspace])]
      .flatMap(reachedByGit)
      .map((path) => rule(path, "the hooks or the configuration that the repository's .git points to"))
    return [
      ...settings.plugins.map((plugin) => rule(plugin, 'a plugin of subagent-mcp')),
      ...lookups,
      // Either may be the project itself, which the user handed over knowingly.
      ...[...programs, ...gits].filter(({ path }) => !isWithin(path, workspace)),
      ...namedIn([cwd, workspace, realPathOrSelf(home)]).flatMap((link) => {
        const target = rule(link, `the configuration that ${link} links to`)
        return target.path === link ? [] : [target]
      }),
    ]
  }

  function whyNotWrite(path: string, asked: string): string | undefined {
    if (sandbox === 'read-only') {
      return `your sandbox is read-only, so describe the change in your answer. ${takes('workspace-write')}`
    }
    if (!isWithin(cwd, path)) return `it is outside your directory, ${cwd}. Write there instead. ${lift}`
    const name = [path, asked]
      .map((each) => protectedNameIn(isExempt(each) ? relative(data.path, each) : each))
      .find(Boolean)
    if (name) return `${name} is configuration from which git, a host, an agent or a shell runs commands. ${lift}`
    if (inGitDirectory(path)) return `it belongs to a git directory, or would make its folder one. ${lift}`
    const target = protectedTargets().find((each) => covers(each.path, path))
    return target && `it belongs to ${target.what}. ${lift}`
  }

  const writeRoots = sandbox === 'read-only' ? [] : [cwd]
  return {
    writeRoots,
    unreadable: secrets.map(({ path }) => path),
    exempt,
    protectedPaths: () =>
      writeRoots.flatMap((root) =>
        [
          ...namedIn([root, realPathOrSelf(home)]),
          ...[...secrets, ...protectedTargets()].map(({ path }) => path),
        ].filter((path) => isWithin(root, path)),
      ),
    read(asked) {
      const path = realPathOf(locate(asked))
      return { path, why: secrecy(path) ?? whyNotRead(path) }
    },
    write(asked) {
      const path = realPathOf(locate(asked))
      return { path, why: secrecy(path) ?? whyNotWrite(path, resolve(locate(asked))) }
    },
  }
}

/**
 * The scratch workspace or the one worktree that `folder` lies in. A caller chooses `cwd`, so lying in the
 * data directory is not enough: that would open the logs, or every worktree, to it.
 */
function workFolderOf(folder: string, data: string): string | undefined {
  const [kind, id] = relative(data, folder).split(sep)
  if (kind === 'scratch') return join(data, kind)
  return kind === 'worktrees' && id ? join(data, kind, id) : undefined
}

/** A refusal holds for every spelling that some file system takes for the same name. */
function covers(folder: string, path: string): boolean {
  return isWithin(fold(folder), fold(path))
}

function fold(path: string): string {
  return path
    .normalize('NFKC')
    .toLowerCase()
    .replace(/\p{Cf}/gu, '')
}

/** The protected name that a path has in it, if any. */
export function protectedNameIn(path: string): string | undefined {
  // Windows ignores a stream name, and dots and spaces at the end of a name.
  const names = fold(path)
    .split(sep)
    .map((name) => name.replace(/:.*|(?<![. ])[. ]+$/s, ''))
  // Hosts keep checkouts of a project inside their own folders.
  const spelled = `/${names.join('/')}/`.replace(/\/\.(claude|codex|cursor|windsurf)\/worktrees(?=\/)/g, '')
  return PROTECTED_NAMES.find((name) => spelled.includes(`/${name}/`))
}

function credentialStores(home: string, env: Context['env']): string[] {
  return CREDENTIAL_STORES.flatMap((store) => [
    join(home, store),
    ...MOVED_BY.flatMap(([prefix, variable]) => {
      const folder = env[variable]?.trim()
      return folder && store.startsWith(prefix) ? [join(folder, store.slice(prefix.length))] : []
    }),
  ])
}

function rule(path: string, what: string): Rule {
  return { path: realPathOrSelf(path), what }
}
