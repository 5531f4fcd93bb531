import type { Replies, Request } from '../contract/api.ts'
import type { Activation } from '../engine/activation.ts'
import { isDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { doingOf, workingOf } from '../engine/now.ts'
import { ownedBy } from '../engine/unread.ts'
import { briefly, describeCost } from '../session/status.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { duration } from '../util/duration.ts'
import { allHandled } from '../util/exhaustive.ts'

const MOST_NAMED = 3

function describeOne(activation: Activation): string {
  const time = Date.now()
  const working = workingOf(activation)
  const totals = `${duration(time - (working.began ?? time))}, ${describeCost(working.usage)}`
  return `${activation.agent.id}: ${briefly(working, time)} (${totals})`
}

function describeSeveral(activations: Activation[]): string {
  if (activations.length <= MOST_NAMED)
    return activations.map((each) => `${each.agent.id} (${doingOf(each)})`).join(', ')
  const counts = new Map<string, number>()
  for (const doing of activations.map(doingOf)) counts.set(doing, (counts.get(doing) ?? 0) + 1)
  const parts = [...counts].sort(([, a], [, b]) => b - a).map(([doing, count]) => `${count} ${doing}`)
  return `${activations.length} agents: ${parts.join(', ')}`
}

/** A line on the live agents of each wait. It reads no log, and leaves out those that are not the caller's to see. */
export function progress(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { waits, ...rest }: Request<'progress'>,
): Replies['progress'] {
  allHandled(rest)
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  const own = (): string[] => caller.activation?.liveChildren ?? ownedBy(agents, caller.context).map(({ id }) => id)
  const isShown = ({ agent }: Activation): boolean =>
    agent.session.live && agent.workspaceKey === workspaceKey && isDescendant(caller, agent.session.header)
  const lines = waits.map((named) => {
    const ids = new Set(named.length > 0 ? named.map((id) => id.trim()) : own())
    const working = [...ids].flatMap((id) => live.get(id) ?? []).filter(isShown)
    const [first, second] = working
    if (!first) return null
    return second ? describeSeveral(working) : describeOne(first)
  })
  return { lines }
}
