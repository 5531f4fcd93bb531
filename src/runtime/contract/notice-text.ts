// A notice in words, for a model or a person.

import { formatDollars } from '../util/dollars.ts'
import { oneLine, quote } from '../util/text.ts'
import {
  type Check,
  isSettlement,
  type Landing,
  type LandingOutcome,
  type Notice,
  type Report,
  type RunSummary,
  type Settlement,
  type TurnOutcome,
} from './notice.ts'
import { headlineOf, verdictOf } from './verdicts.ts'

function renderOutcome(
  { output, structured, diagnostic }: Omit<TurnOutcome, 'message_id'>,
  ifEmpty: string[],
): string[] {
  return [
    ...(output === '' ? ifEmpty : [quote(output)]),
    ...(structured === undefined ? [] : ['Structured output:', quote(JSON.stringify(structured))]),
    ...(diagnostic === undefined ? [] : ['Diagnostic:', quote(diagnostic)]),
  ]
}

function renderList(title: string, items: readonly string[] | undefined): string[] {
  return items?.length ? [`${title}:`, quote(items.join('\n'))] : []
}

function renderCheck(title: string, ran: Check | undefined): string[] {
  if (!ran) return []
  const output = ran.output.trimEnd()
  return [`${title} ${verdictOf(ran)}:`, quote(ran.command), ...(output ? ['Its output ends:', quote(output)] : [])]
}

/** The reason is quoted too, since it may name files that a child made. */
function renderLanding(ended: Landing): string[] {
  return [
    ...(ended.reason === undefined ? [`${headlineOf(ended)}.`] : [`${headlineOf(ended)}:`, quote(ended.reason)]),
    ...renderList('Conflicts', ended.conflicts),
    ...renderCheck('On the merged result, its check', ended.check),
  ]
}

export function renderLandingOutcome({ agent_id, output, notes, truncated, ...ended }: LandingOutcome): string {
  const said = output === undefined ? [] : ['Meanwhile it answered:', quote(output)]
  const cut = truncated ? ['Truncated to fit. read_agent pages all of it with view "transcript".'] : []
  return `${agent_id}: ${[...renderLanding(ended), ...said, ...renderList('Notes', notes), ...cut].join('\n')}`
}

export function describeRun({ ran, reused, failed }: RunSummary): string {
  return `Steps: ${ran} ran${reused > 0 ? `, ${reused} reused` : ''}, ${failed} failed.`
}

export function describeFailures({ failures = [] }: RunSummary): string[] {
  return failures.map(({ cause, count, steps }) => {
    const names = steps.map(({ agent_id, label }) =>
      [agent_id, label && JSON.stringify(label)].filter(Boolean).join(' '),
    )
    const which = names.length > 0 ? ` (${names.join(', ')}${count > names.length ? ', …' : ''})` : ''
    return `${count} x ${cause}${which}`
  })
}

/** What a settlement says besides its turns' outcomes. */
export function renderEffects(notice: Settlement): string[] {
  return [
    ...(notice.workflow
      ? [describeRun(notice.workflow), ...renderList('Failures', describeFailures(notice.workflow))]
      : []),
    ...renderCheck('Check', notice.repeated ? undefined : notice.check),
    ...(notice.landing ? renderLanding(notice.landing) : []),
    ...(notice.branch === undefined ? [] : [`Branch: ${oneLine(notice.branch)}`]),
    ...renderList('Changed files', notice.changed_files),
    ...renderList('Denied', notice.denied),
    ...renderList('Notes', notice.notes),
  ]
}

/** `ifEmpty` stands in for a turn's empty output. */
export function describeSettlement(notice: Settlement, ifEmpty: string[]): { headline: string; details: string[] } {
  const { usage: used } = notice
  const cached = used?.cached_input_tokens ? ` (${used.cached_input_tokens} cached)` : ''
  const facts = [
    notice.provider,
    notice.model,
    used && `${used.input_tokens} tokens in${cached}, ${used.output_tokens} out`,
    used?.cost_usd !== undefined && formatDollars(used.cost_usd),
  ]
  const headline = `${notice.agent_id} ${JSON.stringify(notice.label)} ended: ${notice.stop_reason} (${oneLine(facts.filter(Boolean).join(', '))})`
  const details = [
    ...(notice.earlier_turns ?? []).flatMap((turn) => [
      `Earlier turn ${turn.message_id}: ${turn.stop_reason}`,
      ...renderOutcome(turn, ifEmpty),
    ]),
    ...(notice.earlier_turns?.length ? ['Last turn:'] : []),
    ...renderOutcome(notice, ifEmpty),
    ...(notice.parked ? [`${notice.parked} parked message(s) will run after the next send_message.`] : []),
    ...renderEffects(notice),
  ]
  return { headline, details }
}

function renderSettlement(notice: Settlement): string[] {
  // "ended: completed" would be read as the landing's outcome.
  if (notice.repeated)
    return [
      `[subagent-settled] ${notice.agent_id} ${JSON.stringify(notice.label)} ended its landing`,
      ...renderEffects(notice),
    ]
  const { headline, details } = describeSettlement(
    notice,
    notice.workflow && notice.structured !== undefined ? [] : ['(no output)'],
  )
  return [`[subagent-settled] ${headline}`, ...details]
}

function renderReport({ agent_id, output, question, answered }: Report): string[] {
  if (answered)
    return [
      `[subagent-report] ${agent_id} asked:`,
      quote(output),
      'A later message was taken as the answer, so it waits no more.',
    ]
  if (!question) return [`[subagent-report] ${agent_id} reports:`, quote(output)]
  return [`[subagent-report] ${agent_id} asks:`, quote(output), 'It waits for the answer: give it with send_message.']
}

/** Only the lines that do not start with ">" are the runtime's own words. */
export function renderNotice(notice: Notice): string {
  const lines = isSettlement(notice) ? renderSettlement(notice) : renderReport(notice)
  if (notice.truncated) {
    const answer = isSettlement(notice) ? 'its last answer, or ' : ''
    lines.push(`Truncated to fit. read_agent pages ${answer}all of it with view "transcript".`)
  }
  return lines.join('\n')
}
