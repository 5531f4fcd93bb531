// Finds the entries of the setting `workspaces` that hold for a workspace.
import { dirname } from 'node:path'
import { isRecord } from '../runtime/util/is-record.ts'
import { isWithin, realFolder } from '../runtime/util/paths.ts'
import { absolutePath } from './data-dir.ts'
import type { Layer } from './layer.ts'

export interface WorkspaceEntry {
  /** As the user wrote it. */
  key: string
  path: string
  layer: Layer
}

export function entriesOf({ workspaces }: Layer, home: string): WorkspaceEntry[] {
  return Object.entries(isRecord(workspaces) ? workspaces : {}).flatMap(([key, layer]) =>
    isRecord(layer) ? [{ key, path: absolutePath(key.trim(), home, home), layer }] : [],
  )
}

/** Whoever can write the workspace could turn such a path into a link to it, and so gain that entry's rights. */
function leadsThrough(workspace: string, path: string): boolean {
  const parent = dirname(path)
  return parent !== path && (isWithin(workspace, realFolder(parent) ?? parent) || leadsThrough(workspace, parent))
}

/** The outermost first. Real paths are compared, which also have the disk's own letter case. */
export function entriesFor(workspace: string, entries: readonly WorkspaceEntry[]): WorkspaceEntry[] {
  return entries
    .flatMap((entry) => {
      const folder = realFolder(entry.path)
      const holds = folder !== undefined && isWithin(folder, workspace) && !leadsThrough(workspace, entry.path)
      return holds ? [{ ...entry, path: folder }] : []
    })
    .sort((a, b) => a.path.length - b.path.length)
}
