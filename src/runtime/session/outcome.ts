// How the work on one message ended, whatever the agent has done since.

import type { Logged } from '../contract/events.ts'
import type { Settlement } from '../contract/notice.ts'
import { amendsTask } from './inbox.ts'

export interface Outcome {
  /** The first one after the message. */
  settlement: Settlement
  /** The same with this message's answer, where the activation ran others too. */
  own: Settlement
}

function answerTo(tasks: Set<string>, settlement: Settlement, whyUnrun: string | undefined): Settlement {
  // The value and the check are the last turn's.
  const { earlier_turns: turns, diagnostic, structured: _value, check: _check, ...rest } = settlement
  const turn = turns?.findLast(({ message_id }) => tasks.has(message_id))
  if (!turn) return { ...rest, stop_reason: 'aborted', output: '', diagnostic: whyUnrun ?? diagnostic }
  const { message_id: _, ...ending } = turn
  return { ...rest, ...ending }
}

/** `id` is that of a message or a landing. Undefined until its activation has settled. */
export function outcomeOf(events: readonly Logged[], id: string): Outcome | undefined {
  /** The messages whose turns answer it: itself, the one whose turn it joined, and those that amend either. */
  const tasks = new Set([id])
  const amending = new Set<string>()
  let [hasCome, isLanding] = [false, false]
  let task = ''
  let whyUnrun: string | undefined
  for (const event of events) {
    if (event.type === 'message' && amendsTask(event)) amending.add(event.id)
    if ((event.type === 'message' || event.type === 'landing-asked') && event.id === id) {
      hasCome = true
      isLanding = event.type === 'landing-asked'
    } else if (event.type === 'turn-started') {
      const next = event.messageId ?? event.offered ?? task
      if (amending.has(next) && tasks.has(task)) tasks.add(next)
      task = next
    } else if (event.type === 'steered' && event.messageId === id) tasks.add(task)
    else if (event.type === 'withdrawn' && event.messageId === id) whyUnrun = 'The message was withdrawn before it ran.'
    else if (event.type === 'settled' && hasCome) {
      const { notice: settlement } = event
      const isLast = isLanding || tasks.has(task)
      return { settlement, own: isLast ? settlement : answerTo(tasks, settlement, whyUnrun) }
    }
  }
  return undefined
}
