// An agent's events as short steps, for a terminal and for its status.

import { noCaseLeft } from '../util/exhaustive.ts'
import { ellipsize } from '../util/text.ts'
import type { EventOf, Logged, Part } from './events.ts'
import { describeRun } from './notice-text.ts'
import type { Landing, StopReason } from './notice.ts'
import { targetOf } from './sandbox.ts'
import { headlineOf, isFailedLanding } from './verdicts.ts'

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan'

/** `verb` is ours, and `what` may be anybody's text. */
export type Step = [style: Style, verb: string, what: string]

const STYLES: Record<StopReason, Style> = {
  completed: 'green',
  aborted: 'yellow',
  error: 'red',
  'max-tokens': 'yellow',
  refusal: 'yellow',
  limit: 'yellow',
}

export function styleOf(reason: StopReason): Style {
  // A newer runtime may have more reasons.
  return STYLES[reason] ?? 'yellow'
}

function describePart(part: Part): Step[] {
  switch (part.type) {
    case 'tool-call':
      return [['cyan', 'calls', `${part.name} ${part.input}`]]
    case 'text':
      return part.text.trim() === '' ? [] : [['bold', 'says', part.text]]
    case 'reasoning':
      return []
  }
  noCaseLeft(part)
  return []
}

function describeLanding(outcome: Landing): Step {
  const what = [headlineOf(outcome), outcome.reason].filter(Boolean).join(': ')
  return [isFailedLanding(outcome) ? 'red' : 'green', 'ends', what]
}

const SCRIPT_LINES: Record<EventOf<'script-line'>['kind'], [Style, string]> = {
  phase: ['bold', 'enters phase'],
  log: ['cyan', 'logs'],
  caught: ['red', 'goes on after:'],
}

function describeEnd({ agentId, label, failure, error }: EventOf<'call-ended'>): Step[] {
  const step = [agentId, label && JSON.stringify(ellipsize(label, 40))].filter(Boolean).join(' ')
  if (error !== undefined) return [['red', 'is refused', step ? `${step}: ${error}` : error]]
  if (failure !== undefined) return [['red', 'step failed', `${step}: ${failure}`]]
  return agentId === undefined ? [] : [['green', 'step done', step]]
}

/** Most bookkeeping events have none, and so has one that only a newer runtime knows. */
export function stepsOf(event: Logged): Step[] {
  switch (event.type) {
    case 'descriptor':
      return [['bold', 'starts', `${event.label} (${event.model ?? event.provider})`]]
    case 'message':
      return [event.workflow ? ['dim', 'runs', event.workflow.name ?? 'its script'] : ['dim', 'is asked', event.text]]
    case 'assistant':
      return event.parts.flatMap(describePart)
    case 'tool-result':
      return event.isError ? [['red', 'tool error', event.text]] : []
    case 'reported':
      return [['yellow', event.notice.question ? 'asks' : 'reports', event.notice.output]]
    case 'steered':
      return [['dim', 'is steered', `by ${event.messageId}`]]
    case 'withdrawn':
      return [['dim', 'will not run', event.messageId]]
    case 'unanswered':
      return [['yellow', 'goes on', 'without an answer']]
    case 'access-asked':
      return [['yellow', 'asks for access', `${event.id}, to ${targetOf(event.access)}`]]
    case 'access-answered':
      return [event.granted ? ['green', 'is granted', event.id] : ['red', 'is denied', event.id]]
    case 'nudge':
      return [['yellow', 'is nudged', event.text]]
    case 'compacted':
      return [['dim', 'compacts', 'its history']]
    case 'interrupted':
      return [['yellow', 'is stopped', event.diagnostic]]
    case 'settled':
      if (event.notice.workflow) {
        const { stop_reason: reason, workflow } = event.notice
        return [[styleOf(reason), 'ends', `${reason}. ${describeRun(workflow)}`]]
      }
      // Beside a landing, the stop reason is that of the child's last turn, and would read as the landing's.
      return event.notice.landing ? [] : [[styleOf(event.notice.stop_reason), 'ends', event.notice.stop_reason]]
    case 'checked': {
      const lastLine = event.output.trimEnd().split('\n').at(-1) ?? ''
      return [event.passed ? ['green', 'passes its check', lastLine] : ['red', 'fails its check', lastLine]]
    }
    case 'landing-asked':
      return [['dim', 'is to land', `(${event.how})`]]
    case 'landing-returned':
      return [['yellow', 'must mend', event.outcome.reason ?? '']]
    case 'landing-ended':
      return [describeLanding(event.outcome)]
    case 'call-ended':
      return describeEnd(event)
    case 'script-line':
      // A call that it came from has said so.
      return event.key === undefined ? [[...SCRIPT_LINES[event.kind], event.text]] : []
    case 'header':
    case 'rights':
    case 'seed':
    case 'turn-started':
    case 'usage':
    case 'changed':
    case 'denied':
    case 'note':
    case 'state':
    case 'structured':
    case 'turn-ended':
    case 'cut-off':
    case 'received':
    case 'delivered':
    case 'read':
    case 'adopted':
    case 'moved':
    case 'committed':
    case 'landing-started':
    case 'call':
    case 'call-reused':
      return []
  }
  noCaseLeft(event)
  return []
}
