// What the runtime needs of whoever starts its runner processes.

import { Refusal } from './errors.ts'
import type { Context } from './settings.ts'

/** Why a runner ended itself. `stack` shows whose code was running, where that is known. */
export interface Fault {
  /** Completes "It …". */
  what: string
  stack: string
}

export interface RunnerProcess {
  /** Calls the function that the process serves. Arguments and results may hold functions and signals. */
  call(...args: unknown[]): Promise<unknown>
  /** Resolves as the process ends, before its open calls reject with `lost`. */
  ended: Promise<{ lost: RunnerLost; fault?: Fault }>
  kill(): void
}

export interface RunnerLauncher {
  /** The `exact` process rights of the runtime itself. */
  ownRights: string
  /** Those with which a connection's jobs run: the runtime's, if it names none or has no Node to start a runner. */
  rightsOf(context: Context): string
  /** Whether a process with these rights is there, or one that could start it. */
  canStart(rights: string): boolean
  start(rights: string): Promise<RunnerProcess>
  /** `listener` is called whenever `canStart` may have become true. */
  onOffer(listener: () => void): void
}

/** A runner ended during a job, which may be half done. All the jobs of that runner get the same one. */
export class RunnerLost extends Refusal {
  /** The turns that were at work in it. */
  turns = 0
  /** Something other than those turns is known to be the cause. */
  isExplained = false
  /** Another would fare no better. */
  isFinal = false

  constructor(what = 'ended') {
    super(
      'UNAVAILABLE',
      `The process that works for this host ${what}. Try again; runtime.log in the data directory may say more.`,
    )
  }
}
