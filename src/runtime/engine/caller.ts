import type { Context } from '../contract/settings.ts'
import type { Requester } from '../jobs/requester.ts'
import { grantsOf } from '../session/access.ts'
import type { Activation } from './activation.ts'

/** Who makes a call: the root of a workspace, or with `activation` a live agent. */
export interface Caller {
  readonly context: Context
  readonly activation?: Activation
}

/** A script asks in the name of whoever called its workflow, one level further down. */
export function requesterOf({ context, activation }: Caller): Requester {
  if (!activation) return { context }
  const { session } = activation.agent
  const { header, descriptor, rights, run } = session
  if (run) {
    const workflow = { depth: header.depth, sandbox: rights.sandbox, hasSavedCode: run.hasSavedCode }
    // With its caller lost in a crash, it must not pass for the root.
    if (activation.parent || header.ancestors.length === 0)
      return { ...requesterOf({ context, activation: activation.parent }), workflow }
  }
  const grants = grantsOf(session, context.settings)
  return { context, agent: { header, descriptor, rights, grants, whyNot: (errand) => activation.whyNot(errand) } }
}
