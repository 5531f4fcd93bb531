// Which folder each workspace's agents belong to, so that they can follow it. Servers keep these records, since only
// they are sure to see their folders.

import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import * as z from 'zod'
import { agentId } from '../contract/events.ts'
import { renameSync, rmSync } from '../util/busy-files.ts'
import { identityOf, isAt, isGone } from '../util/folder-identity.ts'
import { parseJson } from '../util/lines.ts'
import { pathOnDisk } from '../util/mounts.ts'
import { PRIVATE_FILE } from './durable.ts'
import { type Store, workspaceKeyOf } from './store.ts'
import { tail } from './tail.ts'

const folderRecord = z.object({
  path: z.string(),
  identity: z.string().optional(),
  /** Its `pathOnDisk`. */
  onDisk: z.string().optional(),
  /** The folders that had this path before, each with the agents that it left here. */
  earlier: z
    .array(z.object({ identity: z.string(), onDisk: z.string().optional(), agents: z.array(agentId) }))
    .optional(),
  /** Where its agents went. */
  movedTo: z.string().optional(),
})
export type FolderRecord = z.infer<typeof folderRecord>

export function readFolder(store: Store, workspaceKey: string): FolderRecord | undefined {
  try {
    return folderRecord.parse(parseJson(readFileSync(store.folderRecordOf(workspaceKey), 'utf8')))
  } catch {
    return undefined
  }
}

export function writeFolder(store: Store, record: FolderRecord): void {
  const file = store.folderRecordOf(workspaceKeyOf(record.path))
  const draft = `${dirname(file)}/${randomUUID()}.draft`
  try {
    writeFileSync(draft, JSON.stringify(record), { mode: PRIVATE_FILE, flush: true })
    renameSync(draft, file)
  } finally {
    rmSync(draft, { force: true })
  }
}

/**
 * Records which folder is at `path` now. The agents of one that was there before stay, as for a project that was cloned
 * anew, until that one turns up elsewhere.
 */
export function noteFolder(store: Store, path: string): void {
  const [identity, onDisk] = [identityOf(path), pathOnDisk(path)]
  const workspaceKey = workspaceKeyOf(path)
  const old = readFolder(store, workspaceKey)
  if (old && old.identity === identity && old.onDisk === onDisk && old.movedTo === undefined) return
  const left = new Set(store.idsIn(workspaceKey))
  const earlier = [...(old?.earlier ?? [])].map((each) => ({
    ...each,
    agents: each.agents.filter((id) => left.delete(id)),
  }))
  if (old?.identity !== undefined) earlier.push({ identity: old.identity, onDisk: old.onDisk, agents: [...left] })
  const kept = earlier.filter((each) => each.agents.length > 0 && each.identity !== identity)
  try {
    writeFolder(store, { path, identity, onDisk, earlier: kept })
  } catch {
    // A workspace with no agents needs no record. Without one, a move takes the command.
  }
}

/** The paths that the folder at `to` had before a rename. `agentIds` are those it left where another folder is now. */
export function formerPlaces(
  records: readonly FolderRecord[],
  to: string,
): { from: string; identity: string; agentIds?: string[] }[] {
  const identity = identityOf(to)
  if (identity === undefined) return []
  return records.flatMap((record) => {
    const earlier = record.earlier?.find((each) => each.identity === identity)
    const was = record.identity === identity ? record : earlier
    if (!was || record.path === to) return []
    // One folder can be mounted at two paths, and is then two workspaces. A container may see only one of them.
    const isMounted = isAt(record.path, identity) || (was.onDisk !== undefined && was.onDisk === pathOnDisk(to))
    return isMounted ? [] : [{ from: record.path, identity, agentIds: earlier?.agents }]
  })
}

export function readFolders(store: Store): FolderRecord[] {
  return store.workspaceKeys().flatMap((workspaceKey) => readFolder(store, workspaceKey) ?? [])
}

/** Release 0.1.0 kept no record, but each log names its workspace. */
export function pathOfWorkspace(store: Store, workspaceKey: string): string | undefined {
  const recorded = readFolder(store, workspaceKey)?.path
  if (recorded !== undefined) return recorded
  for (const id of store.idsIn(workspaceKey)) {
    try {
      const [header] = tail(store.pathOf({ workspaceKey, id }), 0, 1024).events
      if (header?.type === 'header' && workspaceKeyOf(header.workspace) === workspaceKey) return header.workspace
    } catch {
      // The next log will do.
    }
  }
  return undefined
}

/** The workspaces that have agents, but no folder any more. */
export function goneWorkspaces(store: Store): { workspace: string; agents: number }[] {
  return store.workspaceKeys().flatMap((workspaceKey) => {
    const workspace = pathOfWorkspace(store, workspaceKey)
    const agents = workspace !== undefined && isGone(workspace) ? store.idsIn(workspaceKey).length : 0
    return workspace !== undefined && agents > 0 ? [{ workspace, agents }] : []
  })
}
