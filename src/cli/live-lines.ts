// Lines for what an agent is doing that its log does not have yet.

import { describeHeldSteps, describeWait, type Now } from '../runtime/contract/now.ts'
import { currentPhases, describeSteps, type RunProgress, totalOf } from '../runtime/contract/run-progress.ts'
import type { Step } from '../runtime/contract/steps.ts'
import { ellipsize, ending, oneLine } from '../runtime/util/text.ts'

/** A terminal keeps every line, so only what lasts is shown, and what grows only now and then. */
const SETTLE_MS = 1000
const REPEAT_MS = 5000
const TEXT_CHARS = 120
const MOST_PHASES = 3

function lastLine(text = ''): string {
  return text.trimEnd().split('\n').at(-1) ?? ''
}

function describeRun(progress: RunProgress): string {
  const phases = currentPhases(progress).filter((phase) => totalOf(phase) > 0)
  if (phases.length === 0 || phases.length > MOST_PHASES) return describeSteps(progress.steps)
  return phases
    .map(({ title, ...counts }) => `${title && `${ellipsize(title, 30)}: `}${describeSteps(counts)}`)
    .join('; ')
}

/** `topic` stays the same for as long as one thing goes on. */
function stepOf(now: Now, time: number): { topic: string; step: Step } | undefined {
  const { wait, calls, text, workflow } = now
  // The log has said so.
  if (wait?.for === 'answer' || wait?.for === 'approval') return undefined
  if (wait) {
    const what = lastLine(wait.output) || (wait.command ?? wait.cause ?? '')
    return { topic: wait.for, step: ['yellow', `is ${describeWait(wait, time)}${what && ':'}`, what] }
  }
  if (workflow) return { topic: 'steps', step: ['cyan', 'is at', describeRun(workflow) + describeHeldSteps(now)] }
  const call = calls.find(({ output }) => output?.trim())
  if (call) return { topic: `call ${call.id}`, step: ['dim', 'prints', lastLine(call.output)] }
  return text ? { topic: 'text', step: ['dim', 'writes', ending(oneLine(text), TEXT_CHARS)] } : undefined
}

/** Picks the moments of one agent that are worth a line. */
export class LiveLines {
  private current?: { topic: string; dueAt: number; shown?: string }

  next(now: Now | undefined, time: number): Step | undefined {
    const found = now && stepOf(now, time)
    if (found?.topic !== this.current?.topic) this.current = found && { topic: found.topic, dueAt: time + SETTLE_MS }
    const { current } = this
    if (!found || !current || time < current.dueAt) return undefined
    const [, , what] = found.step
    if (what === current.shown) return undefined
    this.current = { topic: found.topic, dueAt: time + REPEAT_MS, shown: what }
    return found.step
  }
}
