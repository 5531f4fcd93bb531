// Finds the steps of a workflow that a watcher need not be told of again. It reads no file.

import type { Agents } from '../store/agents.ts'
import type { Catalog, CatalogRow } from '../store/catalog.ts'

export function treeOf(catalog: Catalog, row: CatalogRow): CatalogRow[] {
  return [row, ...catalog.childrenOf(row.id).flatMap((child) => treeOf(catalog, child))]
}

/** Whether the work of a step and of its descendants ended before `since`. */
export function isQuiet(agents: Agents, workspaceKey: string, step: CatalogRow, since: number): boolean {
  // The catalog has no news of an agent that is still open.
  return treeOf(agents.catalogOf(workspaceKey), step).every(
    (row) => 'updatedAt' in row && row.updatedAt < since && !agents.inMemory({ workspaceKey, id: row.id }),
  )
}
