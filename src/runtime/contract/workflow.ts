// What a workflow's script asks for, and how the engine and the script's driver share the work of a run.

import type { LandOptions, SendOptions, StartOptions } from './api.ts'
import type { Settlement, StopReason } from './notice.ts'
import type { Scope } from './sandbox.ts'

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

/**
 * `caught` is a throw that `parallel` or `pipeline` turned into null or that nothing handled, or calls that were never
 * made. It has the `call` whose `error` it was, if any.
 */
export type ScriptLine = { kind: 'phase' | 'log' | 'caught'; text: string; call?: number }

/** What a script has done since it was last given a result. */
export interface Advance {
  calls: ScriptCall[]
  lines: ScriptLine[]
  /** It comes with no calls. */
  ending?: { value: unknown } | { stopReason: 'error' | 'limit'; diagnostic: string }
}

/** A script in its sandbox. The same results in the same order always give the same advances. */
export interface RunningScript {
  /** First with no result. Resolves when the script waits or ends. */
  advance(given?: { number: number; result: CallResult }): Promise<Advance>
  read(call: ReadCall): Promise<unknown>
}

/** A workflow's turn. Its driver hosts the script, and the engine makes, logs and replays the calls. */
export interface RunPort {
  source: string
  args: unknown
  drive(script: RunningScript): Promise<{ stopReason: StopReason; diagnostic?: string }>
}

/** What a script says of itself. */
export interface ScriptMeta {
  name?: string
  description?: string
  phases?: string[]
}

/** Each throws a `Refusal`. */
export interface Scripts {
  check(source: string): Promise<ScriptMeta>
  load(name: string, scope: Scope): Promise<string>
}

/** Stored in descriptors. A plugin may have taken the plain word. */
export const WORKFLOW_DRIVER = 'workflow-script'
