// Finds the steps of a workflow that a watcher need not be told of again. It reads no file.

import type { Agents } from '../store/agents.ts'
import type { CatalogRow } from '../store/catalog.ts'

/** Whether the work of a step and of its descendants ended before `since`. */
export function isQuiet(agents: Agents, workspaceKey: string, step: CatalogRow, since: number): boolean {
  const catalog = agents.catalogOf(workspaceKey)
  return catalog.subtreeOf(step.id).every((id) => {
    const row = catalog.get(id)
    // The catalog has no news of an agent that is still open.
    return row && 'updatedAt' in row && row.updatedAt < since && !agents.inMemory({ workspaceKey, id })
  })
}
