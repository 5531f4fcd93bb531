// Tells the sender of a follow-up when the agent will read it.

import type { Delivery } from '../contract/delivery.ts'
import type { EventOf } from '../contract/events.ts'
import { amendsTask, canJoinTurn, isAboutToBegin, offeredIn } from '../session/inbox.ts'
import type { Session } from '../session/state.ts'

function whyNotSteered({ descriptor }: Session, canSteer: boolean): string {
  return canSteer
    ? 'A running turn cannot change its model or effort'
    : `The provider "${descriptor.provider}" cannot take a message into a running turn`
}

/** As things stand now: a steer that comes too late for its turn runs as the next. */
export function deliveryOf(session: Session, message: EventOf<'message'>, canSteer: boolean): Delivery {
  const { inbox, turn } = session
  const place = Math.max(
    0,
    inbox.findIndex(({ id }) => id === message.id),
  )
  const isRunning = turn !== undefined && turn.stopped === undefined
  const hasTurn = isRunning || (place > 0 && isAboutToBegin(session))
  const joins = (each: EventOf<'message'>): boolean => hasTurn && canSteer && canJoinTurn(each)
  if (isRunning && message.answers !== undefined) return { as: 'answer', ahead: 0 }
  if (joins(message)) return { as: 'steer', ahead: 0 }
  return {
    as: 'turn',
    ahead: inbox.slice(0, place).filter((each) => !joins(each) && !(isRunning && each === offeredIn(session))).length,
    isBehindTurn: isRunning,
    ...(hasTurn && amendsTask(message) && { whyNotSteered: whyNotSteered(session, canSteer) }),
  }
}
