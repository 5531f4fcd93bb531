// Closes what a cut left open in an external turn, so that its program can go on from its own session.

import { OUTCOME_UNKNOWN, type Resumption } from '../contract/resumption.ts'
import { openRequests } from '../session/access.ts'
import { cutTurnOf } from '../session/cut-turn.ts'
import { canJoinTurn, offeredIn } from '../session/inbox.ts'
import { noticeOf, type QuestionFate, recapOf } from './resumption-texts.ts'
import { requestsIn } from './topics.ts'
import type { TurnInbox } from './turn-inbox.ts'
import { holdTurn, type TurnSite } from './turn-site.ts'

/** No program runs while this waits for the parent or a person. `children` are all that the agent has started. */
export async function resumptionOf(site: TurnSite, inbox: TurnInbox, children: () => string[]): Promise<Resumption> {
  const { agent, topics } = site
  const { session } = agent
  if (openRequests(session).length > 0) {
    topics.raise(requestsIn(agent.workspaceKey))
    await holdTurn(site, () => openRequests(session).length === 0, undefined)
  }
  const { question } = session
  // An answer that began this turn is part of its opening.
  const asked = question?.answer && question.answer === offeredIn(session) ? undefined : question
  if (asked) await inbox.answerOutsideCall()
  site.turn.signal.throwIfAborted()

  const cut = cutTurnOf(agent.events(), session.turn?.seq ?? 0)
  for (const { id, name } of cut.open)
    agent.append({ type: 'tool-result', id, name, text: OUTCOME_UNKNOWN, isError: true, isCutOff: true })
  const answer = asked?.answer
  const fate: QuestionFate = !answer ? 'never' : canJoinTurn(answer) ? 'follows' : 'next-turn'
  const hasOutput = session.turn?.task.structured !== undefined
  const { text, prefaceChars, files } = cut.opening
  return {
    opening: { text, prefaceChars, files },
    delivered: cut.delivered.map(({ id, text, files }) => ({ id, text, files })),
    notice: noticeOf(cut, {
      children: children(),
      requests: session.turn?.requests ?? [],
      question: asked && { text: asked.notice.output, fate },
      hasOutput,
    }),
    recap: recapOf(cut),
    answerId: fate === 'follows' ? answer?.id : undefined,
    hasOutput,
  }
}
