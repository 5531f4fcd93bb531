import type { Now, Wait } from '../contract/now.ts'
import type { Activation } from './activation.ts'

/** A wait that the activation's state shows, whatever its turn last said. */
function standingWait(activation: Activation): Wait | undefined {
  const { fault, hasContext, status, waitingFor } = activation
  if (fault) return { for: 'disk', cause: fault.detail }
  if (waitingFor !== undefined && waitingFor !== 'model') return { for: waitingFor }
  if (!hasContext) return { for: 'server' }
  return status === 'idle' ? { for: 'children' } : undefined
}

/** What a live agent is doing at this moment. */
export function nowOf(activation: Activation): Now {
  const { hasContext, work } = activation
  const [turn, finishing] = work.map((each) => (hasContext ? each?.now(activation.context) : undefined))
  // A worktree is set up within a turn, so that is the inner wait.
  const wait = standingWait(activation) ?? finishing?.wait ?? turn?.wait
  return { calls: [], ...turn, ...(wait && { wait }) }
}
