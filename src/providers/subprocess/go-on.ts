// What an external program is sent first in a turn, given what its own session already has.

import type { Attachment } from '../../runtime/contract/attachment.ts'
import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Steer, Turn } from '../../runtime/contract/provider.ts'
import type { Resumption } from '../../runtime/contract/resumption.ts'

const GO_ON = "Your last turn was cut off. Go on with your work, as your parent's last message above says."

export interface Opening {
  text: string
  files: Attachment[]
  /** Our messages in it. */
  ids: MessageId[]
  /** Whether the session already has the turn's message, which then needs its receipt logged. */
  isMessageRead: boolean
}

/** What a program's session has. */
export interface Held {
  /** The first prompt of this turn. */
  opening: boolean
  /** A message whose receipt may have been lost, or which the session may have lost since. */
  message(id: MessageId): boolean
}

type Piece = Pick<Steer, 'text' | 'files'> & { id?: MessageId }

/** `last` follows all else. */
export function openingOf(turn: Turn, held: Held, last?: Steer): Opening {
  const { messageId, resumed } = turn
  const { text = '', prefaceChars = 0, files } = resumed?.opening ?? { ...turn, text: turn.input }
  const isMessageRead = messageId !== undefined && (held.opening || held.message(messageId))
  // An earlier turn may have ended before we learnt that the program had taken this message.
  const first: Piece = isMessageRead ? { text: text.slice(0, prefaceChars) + GO_ON } : { id: messageId, text, files }
  const pieces = [...(resumed ? resumedPieces(turn, resumed, first, held) : [first]), ...(last ? [last] : [])]
  return {
    text: pieces.map((piece) => piece.text).join('\n\n'),
    files: pieces.flatMap((piece) => piece.files ?? []),
    ids: pieces.flatMap(({ id }) => id ?? []),
    isMessageRead,
  }
}

function resumedPieces(turn: Turn, resumed: Resumption, first: Piece, held: Held): Piece[] {
  const { notice, recap, delivered } = resumed
  const lost = delivered.filter(({ id }) => id !== turn.messageId && !held.message(id))
  if (held.opening) return [...lost, { text: notice }]
  if (recap === undefined) return [first, ...lost]
  return [{ text: recap }, first, ...lost, { text: notice }]
}

/** For a program that takes no steers: the answer that a resumed turn has waited for. */
export function awaitedAnswer({ resumed, steers }: Turn): Steer | undefined {
  return resumed?.answerId && steers.waiting().find(({ id }) => id === resumed.answerId)
}
