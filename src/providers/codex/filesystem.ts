// Our path policy in Codex's terms, in which the most specific path decides.

import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Launch } from '../../runtime/contract/provider.ts'
import type { Scope } from '../../runtime/contract/sandbox.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { makeGrantedFolders } from '../granted-folders.ts'
import { guardedEntries, MAX_NESTED } from '../guarded-entries.ts'
import { isPlaceholder } from '../in-process/shell/placeholders.ts'
import { policyOf } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'

/** What the runtime may first make in the data directory after a child has started. */
const MADE_LATER =
  'workspaces open run running runtime.log runtime.log.1 launch backups scratch worktrees clones'.split(' ')

export function scopeOf(launch: Launch): Scope {
  const { descriptor, sandbox, context } = launch
  return { cwd: descriptor.cwd, sandbox, context, grants: launch.grants() }
}

/** `denied` are the folders that the user's configuration denies. A grant in one would be more specific, and win. */
export async function filesystemOf(
  launch: Launch,
  tempFolder: string,
  denied: string[],
): Promise<Record<string, string>> {
  const { context } = launch
  const write = launch.grants().write.filter((folder) => !denied.some((each) => isWithin(each, folder)))
  const scope = { ...scopeOf(launch), grants: { write, domains: [] } }
  makeGrantedFolders(scope)
  const policy = policyOf(scope)
  const { gitDirectory, writeRoots = [], exempt } = policy
  const { named, nested } = await guardedEntries(policy)
  const entries = (access: string, paths: string[]): [string, string][] => paths.map((path) => [path, access])
  // Only lasting paths are listed. For a missing one Codex creates a placeholder in the real directory, and parallel
  // commands remove each other's.
  const existing = (paths: string[]): string[] => paths.filter((path) => existsSync(path) && !isPlaceholder(path))
  // A folder can be renamed with a guarded entry in it, and then made anew, unless it is a mount itself.
  const pinned = gitDirectory === undefined ? [] : ['objects', 'objects/info'].map((name) => join(gitDirectory, name))
  // On Linux Codex can open a folder in a denied one for writing, but not for reading alone.
  const data = realPathOrSelf(context.dataDir)
  const isPartlyOpen = process.platform === 'linux' && exempt.some((folder) => !writeRoots.includes(folder))
  // The sandbox mounts its own /proc, which commands need.
  const unreadable = policy.unreadable.filter((path) => path !== '/proc' && !(isPartlyOpen && path === data))
  // Under a write root, Codex would put a placeholder at each of these.
  const expected = writeRoots.some((root) => isWithin(root, data)) ? [] : MADE_LATER
  return Object.fromEntries([
    ...entries('read', [':root', ...exempt]),
    ...entries('write', [...existing([...writeRoots, ...pinned]), tempFolder]),
    ...entries('read', existing([...named, ...nested.slice(0, MAX_NESTED)])),
    ...entries('deny', existing(unreadable)),
    ...(isPartlyOpen ? [[data, 'read'], ...entries('deny', allBut(exempt, data, expected))] : []),
  ])
}

/** The fewest paths that cover what is in `folder` now, and the names `expected` there, but nothing of `kept`. */
function allBut(kept: string[], folder: string, expected: string[] = []): string[] {
  if (kept.includes(folder)) return []
  if (!kept.some((path) => isWithin(folder, path))) return [folder]
  const names = new Set([...orElse([], () => readdirSync(folder)), ...expected])
  return [...names].flatMap((name) => allBut(kept, join(folder, name)))
}
