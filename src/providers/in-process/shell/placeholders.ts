// Placeholders for protected paths that do not exist. Linux can stop a name from being created only by mounting
// something on it, which needs an entry on the real disk. Other programs see that entry, so each is what its reader
// takes for "no settings": an empty folder, or a blank file that git is told to ignore.

import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import type { Context } from '../../../runtime/contract/settings.ts'
import { worktreeAround } from '../../../runtime/git/layout.ts'
import { commons } from '../../../runtime/util/commons.ts'
import { renamedPath, widened } from '../../../runtime/util/folder-identity.ts'
import { holdFolder } from '../../../runtime/util/held-folder.ts'
import { homeOf, isWithin, withAncestors } from '../../../runtime/util/paths.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import { cloneAround } from '../../clone.ts'
import { realPathOrSelf } from '../../real-path.ts'
import { removeIfKilled } from './cleanup.ts'
import { excludeFromGit, REMOVE_BLOCKS, repositoryAround, shownByGit } from './git-exclude.ts'

/**
 * Names that their reader refuses as a folder, with the content that it accepts. The first match counts. A project's
 * formatter sees these too, so they are written as the common ones would.
 */
const BLANK_FILES: [RegExp, string][] = [
  [/^\.mcp\.json$/, '{ "mcpServers": {} }\n'],
  // opencode would write this line into a file that lacks it.
  [/^opencode\.jsonc?$/, '{ "$schema": "https://opencode.ai/config.json" }\n'],
  [/\.jsonc?$/, '{}\n'],
  [/^\.gitmodules$/, ''],
]
/** Those of them that a host reads in a project. */
const HOST_FILE = /^(\.mcp\.json|opencode\.jsonc?)$/
/** Files that are read only in the home. Elsewhere a folder disturbs less: direnv complains of an empty `.envrc`. */
const HOME_FILE =
  /(\.json|rc|profile|login|logout|aliases|shenv|gitconfig|history|credentials|pgpass|cnf|token|\.toml|\.xml)$/

/** opencode installs packages into a `.opencode` that it can write to. */
const READ_ONLY_FOLDER = '.opencode'

export function isPlaceholder(path: string, held = commons.placeholders()): boolean {
  return held.has(path) && attempt(() => isBlank(path))
}

/** A placeholder file that someone has saved settings in, and that git must see again. */
export function isFilled(path: string): boolean {
  return commons.placeholders().has(path) && attempt(() => lstatSync(path).isFile() && !isBlank(path))
}

/**
 * Creates those of `paths` that are missing and lie under `roots`. All are real paths. Returns a function that releases
 * them, which also happens if this process is killed.
 */
export async function holdPlaceholders(
  roots: string[],
  paths: string[],
  context: Context,
): Promise<() => Promise<void>> {
  const guarded = new Set(paths)
  const outermost = paths.filter((path) => !withAncestors(dirname(path)).some((each) => guarded.has(each)))
  const releases: (() => void)[] = []
  const releaseAll = (): Promise<void> =>
    atomically(() => {
      for (const each of releases) {
        try {
          each()
        } catch {
          // A shortage leaves a blank entry behind. It must not keep the others, or cost a command its result.
        }
      }
    })
  for (const root of roots) {
    const isInside = (path: string): boolean => path !== root && isWithin(root, path)
    try {
      const entries = await atomically(() => {
        const held = commons.placeholders()
        const isWanted = (path: string): boolean => isInside(path) && (held.has(path) || !existsSync(path))
        // With the folders on the way, each before what is in it.
        return [...new Set(outermost.filter(isWanted).flatMap(withAncestors))].filter(isWanted).sort()
      })
      if (entries.length > 0) await holdIn(root, entries, guarded, context, (undo) => releases.unshift(undo))
    } catch (error) {
      await releaseAll()
      throw error
    }
  }
  return releaseAll
}

/** Otherwise one that another command has made but not yet counted would pass for the user's own entry. */
function atomically<Result>(step: () => Result): Promise<Result> {
  return commons.exclusively('placeholders', async () => step())
}

async function holdIn(
  root: string,
  entries: string[],
  guarded: Set<string>,
  context: Context,
  onRelease: (undo: () => void) => void,
): Promise<void> {
  const [home, settingsFile] = [homeOf(context.env), context.settingsFile].map(realPathOrSelf)
  const dataDir = realPathOrSelf(context.dataDir)
  // No host runs in a worktree, and there a formatter or a packager must find no file that the child cannot mend.
  const mayHaveHost = worktreeAround(root, dataDir) === undefined
  const isFile = (path: string): boolean =>
    basename(path) === '.gitmodules' ||
    (mayHaveHost && HOST_FILE.test(basename(path))) ||
    path === settingsFile ||
    (dirname(path) === home && HOME_FILE.test(path))
  const files = entries.filter((path) => guarded.has(path) && isFile(path))
  const folder = mayHaveHost ? holdFolder(root) : undefined
  onRelease(() => folder?.release())
  /** They go along if the root is renamed meanwhile. */
  const placeOf = (path: string): string => {
    const fate = folder?.fate()
    return fate?.was === 'moved' ? renamedPath(path, widened({ from: root, to: fate.to })) : path
  }
  const repository = repositoryAround(root)
  const cancelCleanup = removeIfKilled(
    entries.toReversed().map((path) => ({ path, content: blankOf(path)?.trimEnd() ?? '' })),
    repository && { file: repository.excludeFile, sed: REMOVE_BLOCKS },
  )
  onRelease(cancelCleanup)
  // Git shows no empty folder, and excluding one would hide what the user puts there. But `git clean` and `git stash -u`
  // fail on a mounted folder, and in a clone those are the child's to use.
  const isClone = cloneAround(root, dataDir) !== undefined
  const include =
    repository &&
    (await atomically(() => excludeFromGit(repository, isClone ? entries.filter((path) => guarded.has(path)) : files)))
  if (include) onRelease(() => include(placeOf(repository.excludeFile)))
  // A file that git would show could be committed, so a folder stands there instead.
  const shown = repository ? await shownByGit(repository, files, context.env) : []

  await atomically(() => {
    const held = commons.placeholders()
    for (const path of entries) {
      const make = files.includes(path) && !shown.includes(path) ? makeFile : makeFolder
      // Under a root that is further up, a missing workspace would be one more folder on the way.
      const isMade = !existsSync(path) && !isWithin(path, context.workspace) && attempt(() => make(path))
      if (!isMade && !held.has(path)) continue
      const release = commons.holdPlaceholder(path)
      // Removing it would undo its mount in every command that still needs it.
      onRelease(() => release() && removeIfBlank(placeOf(path)))
    }
  })
}

/** Removes a placeholder, or a copy of one. Keeps it if someone has put something into it. */
export function removeIfBlank(path: string): boolean {
  return attempt(() => {
    if (lstatSync(path).isDirectory()) return rmdirSync(path)
    return isBlank(path) && rmSync(path)
  })
}

function blankOf(path: string): string | undefined {
  return BLANK_FILES.find(([name]) => name.test(basename(path)))?.[1]
}

function makeFolder(path: string): void {
  mkdirSync(path, basename(path) === READ_ONLY_FOLDER ? 0o555 : 0o777)
}

function makeFile(path: string): void {
  writeFileSync(path, blankOf(path) ?? '', { flag: 'wx' })
}

function isBlank(path: string): boolean {
  const stats = lstatSync(path)
  if (stats.isDirectory()) return readdirSync(path).length === 0
  const blank = blankOf(path) ?? ''
  return stats.isFile() && stats.size === blank.length && readFileSync(path, 'utf8') === blank
}

/** Returns false if `action` throws. That is safe: where we cannot create an entry, neither can the command. */
function attempt(action: () => boolean | void): boolean {
  return orElse(false, () => action() !== false)
}
