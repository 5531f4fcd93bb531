// What the dispatcher needs from whoever wakes its host.
import type { Service } from '../runtime/contract/api.ts'
import type { Origin } from '../runtime/contract/origin.ts'
import type { Context } from '../runtime/contract/settings.ts'

export interface CallWaking {
  /** The service as the calling conversation sees it, which notes the work that it gives. */
  watch(service: Service): Service
  /** What the model must know about being woken for these agents. Default: those that this call gave work. */
  note(running?: string[]): string | undefined
}

/** Undefined for a caller that nothing can wake. */
export type Waking = (origin: Origin, context: Context) => CallWaking | undefined
