// The path policy: which paths a child may read and write.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { basename, delimiter, join, relative, resolve, sep } from 'node:path'
import { credentialStores } from '../runtime/contract/credential-stores.ts'
import { settingsPlace } from '../runtime/contract/extension-form.ts'
import { whyNotOnShare } from '../runtime/contract/network-shares.ts'
import { REQUEST_ACCESS, type Scope } from '../runtime/contract/sandbox.ts'
import type { Sandbox } from '../runtime/contract/settings.ts'
import { GUARDED_IN_CLONE, gitDirectoryOf, worktreePath } from '../runtime/git/layout.ts'
import { foldPath, whyNoFile } from '../runtime/util/path-spellings.ts'
import { homeOf, isWithin, withAncestors } from '../runtime/util/paths.ts'
import { pathFolders, usualFolders } from '../runtime/util/program-folders.ts'
import { cloneAround } from './clone.ts'
import { inGitDirectory, reachedByGit } from './git-paths.ts'
import { grantedFolders } from './granted-folders.ts'
import { keyFiles } from './key-files.ts'
import { memoized, once } from './memoized.ts'
import { desktopPrograms, PROTECTED_NAMES, protectedNameIn, STARTED_AT_LOGIN } from './protected-places.ts'
import { entryResolver, isLink, linksOnTheWay, realPathOf, realPathOrSelf, realPathsOf, under } from './real-path.ts'
import { readableSkillFolders } from './skill-folders.ts'

export type { Scope }

/** Real paths that the user's rules for a child's own program keep from it. */
export interface Withheld {
  unreadable: string[]
  unwritable: string[]
}

export interface Verdict {
  /** The real path that was judged. Act on this one, never on the one that was asked for. */
  path: string
  /** Present when refused: the cause, and what would allow it. */
  why?: string
  /** Refused for its spelling or its share. Then `path` is not a real one, and nothing may even look at it. */
  isUntouchable?: true
}

/** What a child may touch. It describes the disk as it was when it was made, so make one for each use. */
export interface Policy {
  /**
   * Where its commands may write: its directory or its whole worktree, `writableRoots`, granted folders and
   * `gitDirectory`. One that lies in a hidden or protected folder is left out. Absent: anywhere.
   */
  readonly writeRoots?: string[]
  /** The one of `writeRoots` that is its worktree's git directory. `write` refuses it, and no name is protected in it. */
  readonly gitDirectory?: string
  /** Neither read nor written. */
  unreadable: string[]
  /** Usable although they lie in the unreadable data directory. */
  exempt: string[]
  /** Never written, though under a write root. They need not exist, and `PROTECTED_NAMES` also hold further down. */
  protectedPaths(): string[]
  /** A path is absolute, relative to the child's directory, or starts with `~`. Throws on a loop of links. */
  read(path: string): Verdict
  write(path: string): Verdict
  /** Why this real path is among the `unreadable` ones, wherever it lies. */
  whyHidden(path: string): string | undefined
  /**
   * The first of these absolute paths that git may not write, in one change to all of them. Git replaces a link and does
   * not write through it.
   */
  firstUnwritable(paths: readonly string[]): { path: string; why: string } | undefined
}

interface GuardedPath {
  path: string
  /** Completes "it belongs to" in a refusal. */
  what: string
  /** The path by which programs reach it, if that may lead through links. */
  asked?: string
  /** Programs are looked for in it, but not further down. */
  isSearched?: true
}

export function policyOf(scope: Scope & { withheld?: Withheld }): Policy {
  const { cwd, sandbox, context, withheld, mayAsk } = scope
  const home = homeOf(context.env)
  const absolute = (path: string): string =>
    under(
      cwd,
      path.replace(/^~(?=[\\/]|$)/, () => home),
    )
  function judge(asked: string, whyNot: (real: string, spelled: string) => string | undefined): Verdict {
    const spelled = absolute(asked)
    const why = whyNoFile(spelled) ?? (sandbox === 'full-access' ? undefined : whyNotOnShare(spelled, context))
    if (why !== undefined) return { path: spelled, why, isUntouchable: true }
    const path = realPathOf(spelled)
    return { path, why: whyNoFile(path) ?? whyNot(path, resolve(spelled)) }
  }

  if (sandbox === 'full-access') {
    const allow = (asked: string): Verdict => judge(asked, () => undefined)
    return {
      unreadable: [],
      exempt: [],
      protectedPaths: () => [],
      read: allow,
      write: allow,
      whyHidden: () => undefined,
      firstUnwritable: () => undefined,
    }
  }

  const { workspace, settings, settingsFile } = context
  const howToAllow = (wider: Sandbox): string =>
    `That takes a child started with the ${wider} sandbox; "sandbox" in ${settingsPlace(context)}, or SUBAGENT_SANDBOX, sets the widest.`
  const needsFullAccess = howToAllow('full-access')
  const data = guarded(context.dataDir, "subagent-mcp's data directory")
  const allowedRoots = settings.allowedRoots.map(realPathOrSelf)
  const writableRoots = sandbox === 'read-only' ? [] : settings.writableRoots.map(realPathOrSelf)
  const granted = grantedFolders(scope)
  const opened = [...writableRoots, ...granted]
  const clone = cloneAround(cwd, data.path)
  // A merge or a rebase changes files all over the worktree.
  const ownFolder = clone && !clone.isNarrowed ? clone.worktree : cwd
  const withKeys = keyFiles([...new Set([cwd, workspace, ...allowedRoots, ...opened])], context)
  const secrets = [
    data,
    guarded(settingsFile, "subagent-mcp's settings file"),
    ...(process.platform === 'win32' ? [] : [guarded('/proc', 'the process table, which shows environments')]),
    ...realPathsOf(credentialStores(home, context.env)).map((path) => ({ path, what: 'a credential store' })),
    ...withKeys.user.map((path) => ({ path, what: "the user's MCP configuration, which may hold API keys" })),
    ...withKeys.project.map((path) => ({
      path,
      what: "a host's configuration that appears to hold a key and is not in git",
    })),
    ...(withheld?.unreadable ?? []).map(denied),
  ]
  const gitDirectories = clone ? [clone.gitDirectory, ...clone.lenders] : []
  const exempt = [
    ...new Set([
      ...[cwd, workspace].flatMap((folder) => workFolderOf(folder, data.path) ?? []),
      ...gitDirectories.filter((folder) => isOurRepository(folder, data.path)),
    ]),
  ]
  const readRoots = [...new Set([cwd, ...exempt, workspace, ...allowedRoots, ...opened, ...gitDirectories])]
  const isExempt = (path: string): boolean => exempt.some((folder) => isWithin(folder, path))

  const secretsAround = once(() => coveringIn(secrets))

  function whyHidden(path: string): string | undefined {
    const secret = secretsAround()(path).find((each) => !(each === data && isExempt(path)))
    return secret && `it belongs to ${secret.what}. ${needsFullAccess}`
  }

  const skillFolders = once(() => readableSkillFolders({ cwd, context }))

  function whyNotRead(path: string): string | undefined {
    const holds = (root: string): boolean => isWithin(root, path)
    if (readRoots.some(holds) || skillFolders().some(holds)) return undefined
    const fix = `The user can add its folder to allowedRoots in ${settingsPlace(context)}.`
    return `it is outside the folders that you may read (${readRoots.join(', ')}). ${fix}`
  }

  const protectedNamesIn = (folders: string[]): string[] =>
    [...new Set(folders)].flatMap((folder) => PROTECTED_NAMES.map((name) => join(folder, name)))

  /** The folders in which a protected name is guarded even if it does not exist yet. */
  const namedFolders = (): string[] => [ownFolder, cwd, workspace, ...opened, realPathOrSelf(home)]

  /** Protected paths that have no protected name: plugins, programs, and the targets of links to configuration. */
  const protectedTargets = once((): GuardedPath[] => {
    const outside = 'from which programs start outside the sandbox'
    const programs = [
      ...pathFolders(context.env).map((folder) => guarded(folder, `${folder}, a folder on the PATH, ${outside}`)),
      ...usualFolders(context.env).map((folder) => guarded(folder, `${folder}, a folder ${outside}`)),
    ].map((folder): GuardedPath => ({ ...folder, isSearched: true }))
    // The sandbox library runs `which` from the runtime's own PATH, where an entry may even be relative.
    const sandboxLookups = (process.env.PATH ?? '')
      .split(delimiter)
      .map((folder) => guarded(resolve(folder, 'which'), 'the programs that start the sandbox'))
    // A granted folder may be a part of another project, whose hooks or configuration lead into it.
    const aroundGranted = granted.flatMap(withAncestors)
    const gitTargets = [...new Set([cwd, workspace, ...aroundGranted])]
      .flatMap(reachedByGit)
      .map((path) => guarded(path, "the hooks or the configuration that the repository's .git points to"))
    // Closed to grants only. The user may have chosen a workspace or a writable root that has them.
    const atLogin = (granted.length > 0 || mayAsk ? STARTED_AT_LOGIN : [])
      .map((name) => guarded(join(home, name), "what runs at the user's login"))
      .filter(
        ({ path }) => ![...ownRoots, ...writableRoots].some((root) => isWithin(root, path) || isWithin(path, root)),
      )
    return [
      ...settings.plugins.map((plugin) => guarded(plugin, 'a plugin of subagent-mcp')),
      ...desktopPrograms(context.env).map((path) => guarded(path, 'the programs that Claude Desktop runs')),
      ...(withheld?.unwritable ?? []).map(denied),
      ...sandboxLookups,
      ...atLogin,
      // A PATH folder or git target that contains the workspace is skipped, or nothing would be writable.
      ...[...programs, ...gitTargets].filter(({ path }) => !isWithin(path, workspace)),
      ...(clone?.lenders ?? []).map((path) => ({ path, what: 'the repository that your worktree was made from' })),
      ...linksAmong(protectedNamesIn([...namedFolders(), ...aroundGranted])).map((link) =>
        guarded(link, `the configuration that ${link} links to`),
      ),
    ]
  })

  const targetsAround = once(() => coveringIn(protectedTargets()))

  const ownRoots = sandbox === 'read-only' ? [] : [ownFolder]

  function isInRoots(path: string): boolean {
    // A root that holds the data directory opens none of it.
    const others = isWithin(data.path, path) ? granted.filter(isExempt) : opened
    return [...ownRoots, ...others].some((root) => isWithin(root, path))
  }

  function whyOutside(): string {
    const grants = granted.length > 0 ? ` what you were granted (${granted.join(', ')})` : ''
    const ask = mayAsk && `If the task needs it, ask for its folder with ${REQUEST_ACCESS}.`
    if (sandbox === 'read-only') {
      const cause = `your sandbox is read-only${grants && ` but for${grants}`}`
      return ask
        ? `${cause}. ${ask}`
        : `${cause}, so describe the change in your answer. ${howToAllow('workspace-write')}`
    }
    const others = writableRoots.length > 0 ? `, and writableRoots (${writableRoots.join(', ')})` : ''
    const fix = ask || `Write there instead. The user can add a folder to writableRoots in ${settingsPlace(context)}.`
    return `it is outside your directory, ${ownFolder}${others}${grants && `, and${grants}`}. ${fix}`
  }

  function whyNotWrite(path: string, asked: string, exists?: (path: string) => boolean): string | undefined {
    const isInClone = sandbox !== 'read-only' && clone !== undefined && isWithin(clone.gitDirectory, path)
    if (isInRoots(path) || isInClone) return whyProtected(path, asked, exists)
    // Nobody should be sent to ask for what no grant opens.
    return (mayAsk ? whyProtected(path, asked, exists) : undefined) ?? whyOutside()
  }

  function whyProtected(path: string, asked: string, exists?: (path: string) => boolean): string | undefined {
    if (clone && isWithin(clone.gitDirectory, path)) {
      if (clone.isNarrowed) return `you were given only ${cwd} of this worktree, so its own agent commits your work.`
      return `it belongs to your git directory, in which git may change all but its hooks and configuration. ${needsFullAccess}`
    }
    const name = [...new Set([path, asked])]
      .map((each) => protectedNameIn(isExempt(each) ? relative(data.path, each) : each))
      .find(Boolean)
    if (name)
      return `${name} is configuration from which git, a host, an agent or a shell runs commands. ${needsFullAccess}`
    if (inGitDirectory(path, exists))
      return `it belongs to a git directory, or would make its folder one. ${needsFullAccess}`
    // The user may open a folder inside one with programs, as pnpm's store lies in its home.
    const isOpened = ({ path: folder, isSearched }: GuardedPath): boolean =>
      isSearched === true &&
      writableRoots.some((root) => root !== folder && isWithin(folder, root) && isWithin(root, path))
    const target = targetsAround()(path).find((each) => !isOpened(each))
    return target && `it belongs to ${target.what}. ${needsFullAccess}`
  }

  // A random name tests a folder, since no link can have it.
  const isOpen = (folder: string): boolean => {
    const path = join(folder, randomUUID())
    return (whyHidden(path) ?? whyNotWrite(path, path)) === undefined
  }
  const openFolders = once(() => [...new Set([...ownRoots, ...opened])].filter(isOpen))
  // A narrowed child could otherwise commit changes to any file.
  const gitDirectory = sandbox === 'read-only' || clone?.isNarrowed ? undefined : clone?.gitDirectory
  return {
    get writeRoots() {
      return gitDirectory === undefined ? openFolders() : [...openFolders(), gitDirectory]
    },
    gitDirectory,
    unreadable: secrets.map(({ path }) => path),
    exempt,
    protectedPaths: () => [
      ...[...protectedNamesIn(namedFolders()), ...[...secrets, ...protectedTargets()].map(({ path }) => path)].filter(
        (path) => openFolders().some((root) => isWithin(root, path)),
      ),
      ...(gitDirectory === undefined ? [] : GUARDED_IN_CLONE.map((name) => join(gitDirectory, name))),
    ],
    whyHidden,
    read: (asked) => judge(asked, (path) => whyHidden(path) ?? whyNotRead(path)),
    write: (asked) => judge(asked, (path, spelled) => whyHidden(path) ?? whyNotWrite(path, spelled)),
    firstUnwritable(paths) {
      const realEntry = entryResolver(new Set(paths))
      const exists = memoized(existsSync)
      const whyNotRedirect = redirections([...secrets, ...protectedTargets()])
      for (const asked of paths) {
        const path = realEntry(asked)
        const why = whyHidden(path) ?? whyNotWrite(path, asked, exists) ?? whyNotRedirect(path)
        if (why !== undefined) return { path: asked, why }
      }
      return undefined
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

/** Whether a git directory is that of a clone, or of a repository in a worktree or the scratch workspace. */
function isOurRepository(folder: string, data: string): boolean {
  const [, name = ''] = relative(data, folder).split(sep)
  return folder === gitDirectoryOf(worktreePath(data, name)) || workFolderOf(folder, data) !== undefined
}

/** Finds those of `all` that a path is or lies in, outermost first. Ignores case and Unicode form, as some file systems do. */
function coveringIn(all: GuardedPath[]): (path: string) => GuardedPath[] {
  const byPath = new Map(all.toReversed().map((each) => [foldPath(each.path), each]))
  return (path) =>
    withAncestors(foldPath(path))
      .toReversed()
      .flatMap((folder) => byPath.get(folder) ?? [])
}

/** A link that takes the place of a folder, or of another link, on the way to a guarded path would move that path. */
function redirections(all: GuardedPath[]): (path: string) => string | undefined {
  const onTheWay = new Map(
    all.flatMap(({ path, what, asked = path }) =>
      [path, ...linksOnTheWay(asked)].flatMap(withAncestors).map((step) => [foldPath(step), what] as const),
    ),
  )
  return (path) => {
    const folded = foldPath(path)
    const what = onTheWay.get(folded)
    if (what !== undefined) return `it lies on the way to ${what}.`
    const name = PROTECTED_NAMES.find((each) => each.startsWith(`${basename(folded)}/`))
    return name && isLink(path) ? `it is a link, which would supply the protected ${name}.` : undefined
  }
}

function guarded(path: string, what: string): GuardedPath {
  return { path: realPathOrSelf(path), what, asked: path }
}

function linksAmong(paths: string[]): string[] {
  const real = realPathsOf(paths)
  return paths.filter((path, index) => real[index] !== path)
}

function denied(path: string): GuardedPath {
  return { path, what: "what the user's settings deny" }
}
