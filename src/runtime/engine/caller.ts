import type { Context } from '../contract/settings.ts'
import type { Requester } from '../jobs/requester.ts'
import { grantsOf } from '../session/access.ts'
import type { Activation } from './activation.ts'

/** Who makes a call: the root of a workspace, or with `activation` a live agent. */
export interface Caller {
  readonly context: Context
  readonly activation?: Activation
}

export function requesterOf({ context, activation }: Caller): Requester {
  if (!activation) return { context }
  const { session } = activation.agent
  const { header, descriptor, rights } = session
  const grants = grantsOf(session, context.settings)
  return { context, agent: { header, descriptor, rights, grants, whyNot: (errand) => activation.whyNot(errand) } }
}
