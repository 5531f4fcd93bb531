import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { type AgentId, isAgentId } from '../contract/ids.ts'
import { admit } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { readFolder } from '../store/folders.ts'
import { finishMove, makeMove } from '../store/move.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'
import { isAt } from '../util/folder-identity.ts'

/** Hands agents over to the path that their workspace has now. Those that are live are stopped first. */
export async function reclaim(
  { agents, live, spending, closing }: Core<'agents' | 'live' | 'spending' | 'closing'>,
  caller: Caller,
  { from, to, renaming, agentIds, identity, ...rest }: Request<'reclaim'>,
): Promise<Replies['reclaim']> {
  allHandled(rest)
  if (caller.activation || caller.context.depth > 0)
    throw new Refusal('UNAUTHORIZED', 'Only the user moves agents, and this call comes from inside an agent.')
  const { store } = agents
  const oldKey = workspaceKeyOf(from)
  const settle = (id: string): Promise<unknown> | undefined => {
    const activation = live.get(id)
    if (activation?.agent.workspaceKey !== oldKey) return undefined
    const why = `Its workspace was moved from ${from} to ${to}. Send it a message from there to go on.`
    return Promise.all([activation.interrupt(why, true), activation.done])
  }
  const chosen = async (): Promise<AgentId[]> => {
    if (!agentIds) return store.idsIn(oldKey)
    const catalog = agents.catalogOf(oldKey)
    await catalog.scan()
    const here = agentIds.filter(isAgentId).filter((id) => store.has({ workspaceKey: oldKey, id }))
    return [...new Set(here.flatMap((id) => catalog.subtreeOf(id).toReversed()))]
  }

  return agents.moves.add(async () => {
    admit(caller, closing, undefined)
    await finishMove(agents, settle)
    // A caller in a container may only be unable to see the old path. Or another server was here first.
    const isMistaken =
      identity !== undefined &&
      (isAt(from, identity) || (!agentIds && readFolder(store, oldKey)?.identity !== identity))
    if (isMistaken || from === to || !store.workspaceKeys().includes(oldKey)) return { agentIds: [] }
    await Promise.all((await chosen()).flatMap((id) => settle(id) ?? []))
    const moving = await chosen()
    await makeMove(agents, { from, to, renaming, agents: moving, isWhole: !agentIds }, settle)
    for (const workspace of [from, to]) spending.of({ ...caller.context, workspace }).reread()
    return { agentIds: moving }
  })
}
