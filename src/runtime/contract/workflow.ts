// What a workflow's script asks for, and how the engine and the script's driver share the work of a run.

import type { LandOptions, SendOptions, StartOptions } from './api.ts'
import type { Settlement } from './notice.ts'

/** A call that a child answers, with its settlement. */
export type StepCall =
  | { kind: 'start'; options: StartOptions }
  | { kind: 'send'; agentId: string; message: string; options: SendOptions }
  | { kind: 'land'; agentId: string; options: LandOptions }

/** A call that only reads: the paths that match, or the source of a saved script. */
export type ReadCall = { kind: 'glob'; pattern: string; path?: string } | { kind: 'load'; name: string }

export interface ScriptCall {
  /** Counts from 0, in the order of asking. */
  number: number
  call: StepCall | ReadCall
  /**
   * The last `notice_id` that the script has had of each child that the call names. A call whose child has done other
   * work since is another call.
   */
  after: string[]
  phase?: string
}

/** `error` is thrown in the script. */
export type CallResult = { settlement: Settlement } | { value: unknown } | { error: string }

/** `caught` is a throw that `parallel` or `pipeline` turned into null. It has the `call` whose `error` it was, if any. */
export type ScriptLine = { kind: 'phase' | 'log' | 'caught'; text: string; call?: number }
