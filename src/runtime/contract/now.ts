// What a live agent is doing at this moment, which its log does not have yet. Times are epoch milliseconds.

import { duration } from '../util/duration.ts'
import type { RunProgress } from './run-progress.ts'

/** A call that is in the log and has no result yet. */
export interface OpenCall {
  id: string
  name: string
  /** Its start. */
  input: string
  started_at: number
  /** The end of what it has printed so far. */
  output?: string
}

const WAITS = {
  model: 'waiting for its model',
  slot: 'queued for a slot',
  start: 'starting',
  setup: 'setting up its worktree',
  check: 'running its check',
  landing: 'landing',
  children: 'waiting for its children',
  answer: 'waiting for an answer',
  approval: 'waiting for approval',
  server: 'waiting for its server',
  disk: 'held up by the disk',
}

export interface Wait {
  for: keyof typeof WAITS
  since?: number
  /** What the API or the disk said, or the limit that was reached. */
  cause?: string
  /** The earliest time of the next try. */
  retry_at?: number
  /** For a check or a setup, with the end of what it has printed so far. */
  command?: string
  output?: string
}

export interface Now {
  /** The end of the text that has streamed since the last logged response. */
  text?: string
  /** How many characters came before `text`. */
  text_skipped?: number
  calls: OpenCall[]
  /** The latest of this turn that has its result. */
  last_call?: Pick<OpenCall, 'name' | 'input'>
  wait?: Wait
  workflow?: RunProgress
  /** How many of a workflow's running steps are held up, by what. */
  held_steps?: [Wait['for'], number][]
}

/** As in " (3 waiting for approval)". */
export function describeHeldSteps({ held_steps: held = [] }: Now): string {
  return held.map(([what, count]) => ` (${count} ${describeWait({ for: what }, 0)})`).join('')
}

/** Our own words only. `cause`, `command` and `output` come from outside, and are for the caller to set apart. */
export function describeWait(wait: Wait, now: number): string {
  // A newer runtime may know more waits.
  const what = WAITS[wait.for] ?? 'waiting'
  const left = (wait.retry_at ?? 0) - now
  return left > 0 ? `${what}, next try in ${duration(Math.max(left, 1000))}` : what
}
