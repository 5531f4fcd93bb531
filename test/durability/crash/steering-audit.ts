import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Logged } from '../../../src/runtime/contract/events.ts'
import { comparer, logsIn, only } from './logs.ts'
import type { Site } from './site.ts'

/** What was acknowledged, as the host, the person and the models saw it. Nothing in it comes from a log. */
export interface Ledger {
  sent: Map<string, { task: string; messages: string[] }>
  /** The messages whose calls got no answer. Each may be in its log or not, and counts if it is. */
  inDoubt: Set<string>
  /** By task, the messages in its model's latest request. */
  read: Map<string, string[]>
  decided: Map<string, boolean>
  problems: Set<string>
}

/** How many of the crashes in a log came between an `opening` event and the next of the `closing` ones. */
function cutOffsAfter(events: Logged[], opening: Logged['type'], closing: Logged['type']) {
  const types = only(events, opening, closing, 'cut-off', 'turn-ended').map(({ type }) => type)
  return types.filter((type, index) => type === 'cut-off' && types[index - 1] === opening).length
}

/** Holds a quiet data directory against the ledger. */
export function audit(site: Site, ledger: Ledger) {
  const { root } = site
  const logs = logsIn(site)
  const all = [...logs.values()].flat()
  const problems = [...ledger.problems]
  const same = comparer(problems)

  for (const [id, { task, messages: tried }] of ledger.sent) {
    const events = logs.get(id) ?? []
    const logged = only(events, 'message')
    const messages = tried.filter((each) => !ledger.inDoubt.has(each) || logged.some(({ text }) => text === each))
    same(
      `The messages of ${id}`,
      logged.map(({ text }) => text),
      [task, ...messages],
    )
    same(`What the model of ${id} read`, ledger.read.get(task)?.toSorted(), messages.toSorted())

    const questions = only(events, 'reported').map(({ notice }) => notice)
    same(
      `The questions of ${id}`,
      questions.map(({ output }) => output),
      [...new Set(questions.map(({ output }) => output))],
    )
    for (const { notice_id, output } of questions)
      same(`Answers to ${output}`, logged.filter(({ answers }) => answers === notice_id).length, 1)
    for (const { name, text } of only(events, 'tool-result'))
      if (['report', 'request_access'].includes(name) && text.startsWith('Outcome unknown'))
        problems.push(`A call of ${name} in ${id} was not taken up again`)

    const requests = only(events, 'access-asked')
    same(
      `The requests of ${id}`,
      requests.map(({ reason }) => reason),
      [...new Set(requests.map(({ reason }) => reason))],
    )
    for (const { id: requestId, reason } of requests) {
      const answers = only(events, 'access-answered').filter((answer) => answer.id === requestId)
      const verdict = ledger.decided.get(requestId)
      same(
        `Answers to ${requestId}`,
        answers.map(({ granted }) => granted),
        verdict === undefined ? [] : [verdict],
      )
      const isWritten = existsSync(join(root, 'outside', reason, 'made'))
      if (isWritten && verdict !== true) problems.push(`${id} wrote in ${reason} with no grant`)
      const isRefused = only(events, 'denied').some(({ what }) => what.includes(`${reason}/`))
      if (isRefused && verdict === true) problems.push(`${id} lost its grant of ${reason}`)
    }
  }

  const sum = (count: (events: Logged[]) => number) =>
    [...logs.values()].reduce((total, each) => total + count(each), 0)
  const counts = {
    steers: only(all, 'message').filter(({ steer }) => steer).length,
    steersInTurn: only(all, 'steered').length,
    questions: only(all, 'reported').length,
    grants: [...ledger.decided.values()].filter(Boolean).length,
    denials: [...ledger.decided.values()].filter((granted) => !granted).length,
    killsInQuestion: sum((events) => cutOffsAfter(events, 'reported', 'tool-result')),
    killsInRequest: sum((events) => cutOffsAfter(events, 'access-asked', 'tool-result')),
  }
  return { problems, counts }
}
