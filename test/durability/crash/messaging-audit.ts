import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Host } from './host.ts'
import { comparer, logsIn, only } from './logs.ts'
import type { Site } from './site.ts'

/** What was acknowledged, as the host and the models saw it. Nothing in it comes from a log. */
export interface Ledger {
  /** Each agent's messages, in the order of their receipts. */
  messages: Map<string, string[]>
  reports: Set<string>
  edits: Set<string>
  /** Tool calls that a model was told had an unknown outcome. */
  unknown: Set<string>
  problems: Set<string>
}

const repeatsIn = (items: string[]) => items.filter((item, index) => items.indexOf(item) !== index)

/** Holds a quiet data directory against the ledger. */
export function audit(site: Site, ledger: Ledger, host: Host) {
  const { workspace } = site
  const logs = logsIn(site)
  const all = [...logs.values()].flat()
  const problems = [...ledger.problems]
  const same = comparer(problems)
  let repeatedNotices = 0

  for (const [id, texts] of ledger.messages) {
    const logged = only(logs.get(id) ?? [], 'message').map(({ text }) => text)
    same(
      `The acknowledged messages of ${id}`,
      logged.filter((text) => texts.includes(text)),
      texts,
    )
  }
  const reported = only(all, 'reported').map(({ notice }) => notice.output)
  same(
    'Lost reports',
    [...ledger.reports].filter((tag) => !reported.includes(tag)),
    [],
  )
  same('Doubled reports', repeatsIn(reported), [])
  same('Doubled messages', repeatsIn(only(all, 'message').map(({ text }) => text)), [])
  for (const name of readdirSync(workspace).filter((file) => /^[a-z]\d[\d-]*$/.test(file))) {
    const runs = readFileSync(join(workspace, name), 'utf8').split('x').length - 1
    if (runs > 1 || ledger.edits.has(name)) same(`Runs of the edit ${name}`, runs, 1)
  }

  for (const [id, events] of logs) {
    same(
      `Gaps in ${id}`,
      events.filter(({ seq }, index) => seq !== index),
      [],
    )
    const accepted = only(events, 'message').map((message) => message.id)
    const run = only(events, 'turn-started').flatMap(({ messageId }) => messageId ?? [])
    const last = only(events, 'settled').at(-1)?.notice
    same(`The turns of ${id}`, run, accepted.slice(0, accepted.length - (last?.parked ?? 0)))
    const life = only(events, 'message', 'settled').map(({ type }) => type[0])
    if (!/^(m+s)+$/.test(life.join(''))) problems.push(`${id} did not settle once per activation: ${life.join('')}`)

    const sent = only(events, 'reported', 'settled').map(({ notice }) => notice)
    const sentIds = sent.map(({ notice_id }) => notice_id)
    const parent = only(events, 'header')[0]?.ancestors.at(-1)
    if (parent) {
      const received = only(logs.get(parent) ?? [], 'received').filter(({ notice }) => notice.agent_id === id)
      same(
        `What ${parent} received from ${id}`,
        received.map(({ notice }) => notice.notice_id),
        sentIds,
      )
    } else {
      const heard = host.heard.filter(({ notice }) => notice.agent_id === id)
      const firsts = [...new Set(heard.map(({ notice }) => notice.notice_id))]
      const fresh = heard.filter(
        ({ notice, isResult }, index) =>
          !isResult || heard.findIndex((other) => other.notice.notice_id === notice.notice_id) === index,
      )
      same(`What the host heard from ${id}`, firsts.toSorted(), sentIds.toSorted())
      // A notice may come again only from a later server, and only if the one before died before it was marked read.
      const marked = only(events, 'delivered').flatMap(({ notices }) => notices)
      const again = repeatsIn(fresh.map(({ notice }) => notice.notice_id))
      const doubled = [
        ...repeatsIn(fresh.map(({ notice, server }) => `${notice.notice_id} from server ${server}`)),
        ...again.filter((each) => repeatsIn(marked).includes(each)),
      ]
      same(`What the host heard twice from ${id}`, doubled, [])
      repeatedNotices += again.length
      // A settlement may be kept for the call that waits on it, but nothing overtakes a report.
      const overtaken = sent.filter(
        ({ source, notice_id }, index) =>
          source === 'subagent-report' &&
          sentIds.slice(index + 1).some((later) => firsts.indexOf(later) < firsts.indexOf(notice_id)),
      )
      same(`Reports of ${id} that were overtaken`, overtaken, [])
    }

    const shown = only(events, 'turn-started', 'tool-result', 'read').flatMap(({ notices }) => notices ?? [])
    for (const { notice } of only(events, 'received')) {
      const times = shown.filter((each) => each === notice.notice_id).length
      const isWrong = times === 0 ? last?.stop_reason !== 'aborted' : times > 1 && notice.source === 'subagent-report'
      if (isWrong) problems.push(`The model of ${id} was shown ${notice.notice_id} ${times} times`)
    }
  }

  const counts = {
    agents: logs.size,
    nested: only(all, 'header').filter(({ depth }) => depth > 1).length,
    messages: [...ledger.messages.values()].flat().length,
    reports: ledger.reports.size,
    edits: ledger.edits.size,
    cutOffTurns: only(all, 'cut-off').length,
    unknownOutcomes: ledger.unknown.size,
    repeatedNotices,
  }
  return { problems, counts }
}
