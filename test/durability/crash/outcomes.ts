// The soak's measure: every task finished, or its log shows why it did not have to.

import type { Logged } from '../../../src/runtime/contract/events.ts'
import { only } from './logs.ts'

const MAX_CUT_OFFS = 3

/** In a hostile workspace: whose children may fail, and what their diagnostics must name. */
export interface Guilt {
  provider: string
  cause: RegExp
}

export interface Excuses {
  /** The messages with which the host stopped a turn. */
  interrupts?: Set<string>
  guilt?: Guilt
}

/** `turn` is the events of one turn. */
function wasStopped(turn: Logged[], interrupts: Set<string> | undefined) {
  const events = turn.filter(({ type }) => type !== 'header')
  return events.some((event, index) => {
    const next = events[index + 1]
    return event.type === 'interrupted' && next?.type === 'message' && interrupts?.has(next.text)
  })
}

/** Progress is a whole step between two cut-offs: a response, the result of its call, and the next response. */
function metCutOffLimit(turn: Logged[]) {
  const letters = only(turn, 'assistant', 'tool-result', 'cut-off').map((event) =>
    event.type === 'cut-off' ? (event.blame ? '-' : '!') : event.type[0],
  )
  const sinceProgress = letters.join('').replace(/.*at+a/, '')
  return sinceProgress.split('!').length > MAX_CUT_OFFS
}

/**
 * Judges each turn and each settlement in these logs. Only `unfinished` fails the soak: `stopped` was interrupted by the
 * workload, `guilty` names the hostile plugin or model, and `cutOffLimit` met the documented limit on cut-offs.
 */
export function judge(logs: Map<string, Logged[]>, { interrupts, guilt }: Excuses) {
  const problems: string[] = []
  const counts: Record<string, number> = {}
  const count = (name: string) => (counts[name] = (counts[name] ?? 0) + 1)

  function verdictOn(turn: Logged[], provider: string | undefined, stopReason: string, diagnostic = '') {
    if (stopReason === 'completed') return 'completed'
    if (stopReason === 'aborted' && wasStopped(turn, interrupts)) return 'stopped'
    if (guilt && provider === guilt.provider && guilt.cause.test(diagnostic)) return 'guilty'
    return metCutOffLimit(turn) ? 'cutOffLimit' : 'unfinished'
  }

  for (const [id, events] of logs) {
    const provider = only(events, 'descriptor')[0]?.provider
    let turn: Logged[] = []
    for (const event of events) {
      if (event.type === 'turn-started') turn = []
      turn.push(event)
      if (event.type === 'turn-ended') {
        const verdict = verdictOn(turn, provider, event.stopReason, event.diagnostic)
        count(`turns.${verdict}`)
        if (verdict === 'unfinished') problems.push(`A turn of ${id} ended as ${event.stopReason}: ${event.diagnostic}`)
      } else if (event.type === 'settled') {
        const { stop_reason, diagnostic, repeated } = event.notice
        // One that only landed repeats the outcome before it, which has been judged.
        const verdict = repeated ? 'landingOnly' : verdictOn(turn, provider, stop_reason, diagnostic)
        count(`settlements.${verdict}`)
        if (verdict === 'unfinished') problems.push(`${id} settled as ${stop_reason}: ${diagnostic}`)
        turn = []
      } else if (event.type === 'tool-result' && /Cannot find (module|package)/.test(event.text)) {
        problems.push(`An upgrade broke ${event.name} for ${id}: ${event.text}`)
      }
    }
    if (only(events, 'message', 'turn-started', 'landing-asked', 'settled').at(-1)?.type !== 'settled')
      problems.push(`${id} never settled`)
  }
  return { problems, counts }
}
