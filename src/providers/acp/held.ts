// What an ACP agent's session has of a turn. The protocol has no ids for prompts, so that goes by their text.

import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { awaitedAnswer, type Held } from '../subprocess/go-on.ts'
import { type Replay, timesIn } from './replay.ts'
import type { SavedSession } from './session.ts'

/** Whether something was sent with no sure sign that the agent still has it. Only its history can tell then. */
export function needsReplay({ id, messageId, resumed }: Turn, saved: SavedSession | undefined): boolean {
  return (messageId !== undefined && messageId === saved?.sent) || (resumed !== undefined && id === saved?.opened)
}

/** Without `replay`, the agent could not show its history. */
export function heldOf(turn: Turn, launch: Launch, saved: SavedSession | undefined, replay: Replay | undefined): Held {
  const { resumed } = turn
  const { text = '', prefaceChars } = resumed?.opening ?? { ...turn, text: turn.input }
  const own = text.slice(prefaceChars)
  const isOwnRead = (): boolean => turn.messageId === saved?.sent && (replay?.endsWithMessage(own) ?? false)
  if (!resumed || saved?.opened !== turn.id) return { opening: false, message: isOwnRead }

  const isDelivered = (id: MessageId | undefined): boolean => resumed.delivered.some((each) => each.id === id)
  if (!replay) return { opening: resumed.recap !== undefined, message: isDelivered }
  const given = launch.history().flatMap((entry) => (entry.type === 'input' && !entry.inherited ? entry : []))
  // A history that came as text is quoted, and so has no line of ours.
  const copied = saved.isNativeFork ? (launch.seed?.().entries ?? []) : []
  const inherited = copied.flatMap((entry) => (entry.type === 'input' ? entry.text : []))
  /** An earlier message may have had the same words. */
  const isShown = (words: string, isLogged: boolean): boolean => {
    const same = given.filter((each) => (each.text.slice(each.prefaceChars) || each.text) === words)
    return replay.timesOf(words) - timesIn(inherited, words) >= same.length + (isLogged ? 0 : 1)
  }
  const opening = isShown(own || text, !turn.amends || isDelivered(turn.messageId))
  return {
    opening,
    message(id) {
      const answer = [...resumed.delivered, awaitedAnswer(turn)].find((each) => each?.id === id)
      if (id === turn.messageId || !answer) return opening
      return (isDelivered(id) || id === saved.sent) && isShown(answer.text, isDelivered(id))
    },
  }
}
