import type { Now, Wait } from '../contract/now.ts'
import type { Activation } from './activation.ts'

/** A wait that the activation's state shows, whatever its turn last said. */
function standingWait(activation: Activation): Wait | undefined {
  const { fault, tree, status, waitingFor } = activation
  if (fault) return { for: 'disk', cause: fault.detail }
  if (!tree.context) return { for: 'server' }
  if (waitingFor !== undefined && waitingFor !== 'model') return { for: waitingFor }
  return status === 'idle' ? { for: 'children' } : undefined
}

/** What a live agent is doing at this moment. */
export function nowOf(activation: Activation): Now {
  const { tree, work } = activation
  const [turn, finishing] = work.map((each) => tree.context && each?.now(tree.context))
  // A worktree is set up within a turn, so that is the inner wait.
  const wait = standingWait(activation) ?? finishing?.wait ?? turn?.wait
  return { calls: [], ...turn, ...(wait && { wait }) }
}
