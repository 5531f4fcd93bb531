// What the model of an external program reads when its turn goes on after a cut.

import { clipNotice } from '../contract/notice-fit.ts'
import { renderNotice } from '../contract/notice-text.ts'
import { targetOf } from '../contract/sandbox.ts'
import type { CutTurn, LoggedCall } from '../session/cut-turn.ts'
import type { AccessRequest } from '../session/state.ts'
import { abridge, ellipsize, listed, oneLine, quote } from '../util/text.ts'

const CALL_CHARS = 300
const QUESTION_CHARS = 2000
const NOTICE_CHARS = 8000
const MOST_LISTED = 50

/** Programs tell their model that the user aborted the turn, or rejected the call. */
const STOPPED =
  'The runtime stopped during your work, and has now resumed it. Nobody cancelled or refused anything, whatever it says above. All your commands and background jobs were ended.'
const UNKNOWN =
  'Outcome unknown: a call that has no result above, or was aborted, may or may not have taken effect. Check before you repeat it.'
const GO_ON = 'Go on with your task. If you had finished it, give your whole final answer again.'

const FATES = {
  follows: 'Its answer follows this text.',
  'next-turn': 'Its answer begins your next turn. End this turn now to get it.',
  never: 'It cannot answer. Use your own judgement, and say in your final answer what you assumed.',
}
export type QuestionFate = keyof typeof FATES

interface Situation {
  children: string[]
  requests: AccessRequest[]
  question?: { text: string; fate: QuestionFate }
  hasOutput: boolean
}

const brief = (text: string): string => ellipsize(oneLine(text), CALL_CHARS)
const lineOf = ({ name, input }: LoggedCall): string => `- ${brief(`${name} ${input}`)}`

export function noticeOf({ unknown, handedOut }: CutTurn, situation: Situation): string {
  const { children, requests, question, hasOutput } = situation
  const repeated = handedOut.map((each) =>
    'notice_id' in each ? renderNotice(clipNotice(each, NOTICE_CHARS)) : `Your parent answers:\n${each.text}`,
  )
  return [
    STOPPED,
    [UNKNOWN, ...(unknown.length > 0 ? ['These were running:', ...unknown.map(lineOf)] : [])].join('\n'),
    children.length > 0 &&
      `The agents that you started were not stopped, so do not start them again: ${listed(children.toReversed(), MOST_LISTED)}. wait_agent with their ids gives their outcomes.`,
    repeated.length > 0 && ['This came in a result that you may have missed:', ...repeated].join('\n\n'),
    requests.map(decisionOn).join('\n'),
    hasOutput && 'The value that you handed in was accepted, and is kept.',
    GO_ON,
    question &&
      `Your parent got this question, so do not ask it again:\n${quote(abridge(question.text, QUESTION_CHARS))}\n${FATES[question.fate]}`,
  ]
    .filter(Boolean)
    .join('\n\n')
}

function decisionOn({ access, answered }: AccessRequest): string {
  return answered?.granted
    ? `The user has granted you ${targetOf(access)}.`
    : `The user has denied you ${targetOf(access)}. Do not work around that.`
}

export function recapOf({ hasResponses, calls }: CutTurn): string | undefined {
  if (!hasResponses) return undefined
  const lost = 'You had already begun on the message below, though your history may not show it.'
  if (calls.length === 0) return lost
  const which = calls.length > MOST_LISTED ? `${calls.length} calls, of which these are the last` : 'these calls'
  const lines = calls.slice(-MOST_LISTED).map((call) => {
    const { result } = call
    return `${lineOf(call)}\n  ${result && !result.isCutOff ? `Result: ${brief(result.text)}` : 'Outcome unknown.'}`
  })
  return [`${lost} You made ${which}:`, ...lines].join('\n')
}
