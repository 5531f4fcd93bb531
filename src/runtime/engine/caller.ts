import type { Context } from '../contract/settings.ts'
import type { Activation } from './activation.ts'

/** Who makes a call: the root of a workspace, or with `activation` a live agent. */
export interface Caller {
  readonly context: Context
  readonly activation?: Activation
}
