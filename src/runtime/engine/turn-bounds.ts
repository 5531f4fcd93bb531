// The events with which a turn begins and ends.

import type { Event, EventOf, Input } from '../contract/events.ts'
import { fitNotices } from '../contract/notice-fit.ts'
import { renderNotice } from '../contract/notice-text.ts'
import type { Notice } from '../contract/notice.ts'
import { inputOf } from '../session/history.ts'
import { amendsTask, nextMessage, offeredIn } from '../session/inbox.ts'
import type { Session } from '../session/state.ts'

interface Opening {
  /** How much of the unread notices it may take. */
  chars: number
  reminder: string | undefined
  /** Its driver says when the model has the message, which stays queued until then. */
  confirmsInput: boolean | undefined
}

/** Takes the next message, any feedback and the unread notices that fit. `input` is what the model reads. */
export function openingOf(
  session: Session,
  { chars, reminder, confirmsInput }: Opening,
): { event: EventOf<'turn-started'>; input: Input } {
  const render = (notices: Notice[]): string => notices.map(renderNotice).join('\n\n')
  const pending = session.unread.map(({ notice }) => notice)
  const notices = fitNotices(pending, { chars, required: 1, fits: (some) => render(some).length <= chars })
  const message = nextMessage(session)
  const preface = [render(notices), session.feedback, reminder].filter(Boolean).join('\n\n') || undefined
  const heard = preface === undefined ? {} : { preface, notices: notices.map((notice) => notice.notice_id) }
  const isOffered = message && amendsTask(message) && confirmsInput
  return {
    event: { type: 'turn-started', [isOffered ? 'offered' : 'messageId']: message?.id, ...heard },
    input: inputOf(preface, message),
  }
}

/** Only an interrupt or a restart leaves an offered message queued. After any other end it would fail for ever. */
export function endingOf(session: Session, ended: EventOf<'turn-ended'>, wasCutOff: boolean): Event[] {
  const spent = session.turn?.stopped === undefined && !wasCutOff ? offeredIn(session) : undefined
  return spent ? [{ type: 'steered', messageId: spent.id }, ended] : [ended]
}
