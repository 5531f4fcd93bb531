import type { Replies, Request } from '../contract/api.ts'
import { checkLive, ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { allHandled } from '../util/exhaustive.ts'

export function interruptedBy({ activation }: Caller): string {
  return `Interrupted by ${activation?.agent.id ?? 'the host or the user'}.`
}

export async function interrupt(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, tree = false, ...rest }: Request<'interrupt'>,
): Promise<Replies['interrupt']> {
  allHandled(rest)
  checkLive(caller)
  const { id } = ownDescendant(agents, caller, agentId)
  const activation = live.get(id)
  // A workflow that has ended may have steps at work for its caller.
  const stopping = activation ? [activation] : live.all().filter(({ agent }) => tree && agent.marker.parentId === id)
  await Promise.all(stopping.map((each) => each.interrupt(interruptedBy(caller), tree)))
  return { agentId: id, wasLive: stopping.length > 0 }
}
