// Brings agents along when their workspace has another path. It runs in the server, which sees the user's folders.

import type { Service } from '../../runtime/contract/api.ts'
import { inForm } from '../../runtime/contract/extension-form.ts'
import { isAgentId } from '../../runtime/contract/ids.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import {
  formerPlaces,
  goneWorkspaces,
  noteFolder,
  pathOfWorkspace,
  readFolder,
  readFolders,
} from '../../runtime/store/folders.ts'
import { Store, workspaceKeyOf } from '../../runtime/store/store.ts'
import { findRenamed, identityOf, isGone, widened } from '../../runtime/util/folder-identity.ts'
import { ellipsize, typedQuote } from '../../runtime/util/text.ts'

const MOST_HINTS = 3

type Place = Pick<Context, 'workspace' | 'dataDir'> & Partial<Pick<Context, 'env'>>

/** Hands `from`'s agents to `to`: all of them, or those that are named. Returns their ids. */
export async function reclaim(
  service: Pick<Service, 'reclaim'>,
  store: Store,
  move: { from: string; to: string; agentIds?: string[]; identity?: string },
): Promise<string[]> {
  const note = (): void => noteFolder(store, move.to)
  // First too, so that those who come are not taken for the agents of a folder that was there before.
  note()
  const { agentIds } = await service.reclaim({ ...move, renaming: widened(move) })
  note()
  return agentIds
}

/** Takes back what the folder at `to` has left at other paths. */
async function gather(service: Pick<Service, 'reclaim'>, store: Store, to: string): Promise<void> {
  for (const { from, identity, agentIds: left } of formerPlaces(readFolders(store), to)) {
    const agentIds = left?.filter((id) => isAgentId(id) && store.has({ workspaceKey: workspaceKeyOf(from), id }))
    if (agentIds?.length !== 0) await reclaim(service, store, { from, to, agentIds, identity })
  }
}

/** Makes each move that is certain: to this workspace, and from it if another folder has taken its path. */
export async function followFolder(service: Pick<Service, 'reclaim'>, { workspace, dataDir }: Place): Promise<void> {
  const store = new Store(dataDir)
  const before = readFolder(store, workspaceKeyOf(workspace))?.identity
  const isReplaced = before !== undefined && before !== identityOf(workspace)
  const renamed = isReplaced ? findRenamed(workspace, before) : undefined
  if (renamed !== undefined) await gather(service, store, renamed)
  noteFolder(store, workspace)
  await gather(service, store, workspace)
}

/** After a start, since a workspace has no place for its record until it has an agent. */
export function markFolder({ workspace, dataDir }: Place): void {
  const store = new Store(dataDir)
  const isMarked = readFolder(store, workspaceKeyOf(workspace))?.identity !== undefined
  if (!isMarked && !isGone(workspace)) noteFolder(store, workspace)
}

/** The extension comes with no command. Agents stay with their path, whichever folder is there. */
function howToReclaim(from: string, { workspace, env = {} }: Place): string {
  const field = inForm(env, 'folder')
  return field
    ? `by moving or copying it to that path, and choosing it there as ${field}.`
    : `with: subagent-mcp reclaim ${typedQuote(from)} -C ${typedQuote(workspace)}`
}

/** For a workspace with no agents: those that it may have left behind. The likeliest comes first. */
export function leftBehind(place: Place): string[] {
  const { workspace, dataDir } = place
  const parts = new Set(workspace.split(/[\\/]/))
  const likeness = (path: string): number =>
    path.split(/[\\/]/).reduce((sum, part, depth) => sum + (parts.has(part) ? depth : 0), 0)
  return goneWorkspaces(new Store(dataDir))
    .sort((a, b) => likeness(b.workspace) - likeness(a.workspace))
    .slice(0, MOST_HINTS)
    .map(
      ({ workspace: from, agents }) =>
        `${agents} agent(s) belong to ${ellipsize(from, 200)}, which is gone. If this is that project, the user gets them back ${howToReclaim(from, place)}`,
    )
}

/** Why an agent of another workspace is out of reach, if that is because of a move. */
export function whyElsewhere(id: string, place: Place): string | undefined {
  const { workspace, dataDir } = place
  const store = new Store(dataDir)
  const workspaceKey = isAgentId(id) ? store.workspaceKeyWith(id) : undefined
  const other = workspaceKey && pathOfWorkspace(store, workspaceKey)
  if (!other || other === workspace || !isGone(other)) return undefined
  return `${id} belongs to the workspace ${other}, which is gone. If this is that project, the user gets its agents back ${howToReclaim(other, place)}`
}
