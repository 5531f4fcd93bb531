import type { Attachment } from './attachment.ts'
import type { MessageId } from './ids.ts'

export const OUTCOME_UNKNOWN =
  'Outcome unknown: the runtime stopped during this call, so it may or may not have taken effect. Check before you repeat it.'

/**
 * What a driver with `canResume` needs to go on with a turn that was cut off. By then each open call has a result in the
 * log, and an open question or request for access has its answer.
 */
export interface Resumption {
  /** What the turn began with. Send it only if the program's session lacks it. */
  opening: { text: string; prefaceChars?: number; files?: Attachment[] }
  /** The messages whose receipt the turn has logged, oldest first. `Turn.messageId` can be one. */
  delivered: { id: MessageId; text: string; files?: Attachment[] }[]
  /** Tells the model what happened, and to go on. */
  notice: string
  /** Present if the log has any work of the model in this turn: a summary for a session that has lost it. */
  recap?: string
  /** The answer to its question. It is among `Turn.steers.waiting()`, also for a driver without `canSteer`. */
  answerId?: MessageId
  /** The turn has already submitted its value. */
  hasOutput: boolean
}
