import * as z from 'zod'
import { formatDollars } from '../util/dollars.ts'
import { abridge, ellipsize, head, largest, oneLine, quote } from '../util/text.ts'
import { headlineOf, verdictOf } from './verdicts.ts'

export const stopReason = z.enum(['completed', 'aborted', 'error', 'max-tokens', 'refusal', 'limit'])
export type StopReason = z.infer<typeof stopReason>

/** Being stopped on request is none. */
export function isFailure(reason: StopReason | undefined): boolean {
  return reason !== undefined && reason !== 'completed' && reason !== 'aborted'
}

export const usage = z.object({
  input_tokens: z.number(),
  output_tokens: z.number(),
  cached_input_tokens: z.number().optional(),
  /** Absent unless the price of all of it is known. */
  cost_usd: z.number().optional(),
})
export type Usage = z.infer<typeof usage>

/** `input` includes `cached`. */
export function usageOf(input: number, output: number, cached: number): Usage {
  return { input_tokens: input, output_tokens: output, ...(cached > 0 && { cached_input_tokens: cached }) }
}

export const report = z.object({
  source: z.literal('subagent-report'),
  notice_id: z.string(),
  agent_id: z.string(),
  output: z.string(),
  /** The child waits for its parent's next message. */
  question: z.literal(true).optional(),
  /** In place of `question`, if a message answered it before this copy was read. */
  answered: z.literal(true).optional(),
  truncated: z.literal(true).optional(),
})
export type Report = z.infer<typeof report>

const turnOutcome = z.object({
  message_id: z.string(),
  stop_reason: stopReason,
  output: z.string(),
  structured: z.unknown().optional(),
  diagnostic: z.string().optional(),
})
export type TurnOutcome = z.infer<typeof turnOutcome>

export const check = z.object({
  command: z.string(),
  passed: z.boolean(),
  /** How often it ran for the last message. */
  rounds: z.number(),
  /** The end of the last run's output. */
  output: z.string(),
})
export type Check = z.infer<typeof check>

/** How a request to land a child's branch ended. A discard never has `landed`. */
export const landing = z.object({
  landed: z.boolean(),
  discarded: z.literal(true).optional(),
  commit: z.string().optional(),
  /** The parent's branch that took the commit. Absent for a detached HEAD. */
  into: z.string().optional(),
  conflicts: z.array(z.string()).optional(),
  /** On the merged result. */
  check: check.optional(),
  /** Why nothing changed, and the fix. */
  reason: z.string().optional(),
})
export type Landing = z.infer<typeof landing>

/** What became of the calls of a workflow's run that a child answers. */
const runSummary = z.object({
  ran: z.number(),
  /** Those that an earlier run had finished. */
  reused: z.number(),
  /** With the throws that `parallel` and `pipeline` turned into null, and without children that a later call mended. */
  failed: z.number(),
  /** The commonest causes, each with its first few steps. */
  failures: z
    .array(
      z.object({
        cause: z.string(),
        count: z.number(),
        steps: z.array(z.object({ agent_id: z.string().optional(), label: z.string().optional() })),
      }),
    )
    .optional(),
})
export type RunSummary = z.infer<typeof runSummary>

export const settlement = z.object({
  source: z.literal('subagent-settled'),
  notice_id: z.string(),
  agent_id: z.string(),
  label: z.string(),
  ...turnOutcome.omit({ message_id: true }).shape,
  truncated: z.literal(true).optional(),
  earlier_turns: z.array(turnOutcome).optional(),
  parked: z.number().optional(),
  provider: z.string(),
  model: z.string().optional(),
  usage: usage.optional(),
  changed_files: z.array(z.string()).optional(),
  denied: z.array(z.string()).optional(),
  branch: z.string().optional(),
  check: check.optional(),
  landing: landing.optional(),
  workflow: runSummary.optional(),
  /** It only landed, so its outcome and its `check` are those of the settlement before. */
  repeated: z.literal(true).optional(),
  notes: z.array(z.string()).optional(),
})
export type Settlement = z.infer<typeof settlement>

export type Notice = Report | Settlement

export function isSettlement(notice: Notice): notice is Settlement {
  return notice.source === 'subagent-settled'
}

/** What asking for a landing is answered with: its settlement, with an `output` only if the child has said something new. */
export type LandingOutcome = Landing & Pick<Settlement, 'agent_id' | 'notes' | 'truncated'> & { output?: string }

export function landingOutcomeOf({
  agent_id,
  landing: ended,
  output,
  repeated,
  diagnostic,
  notes,
  truncated,
}: Settlement): LandingOutcome {
  const unknown = `${diagnostic ?? 'It settled with no word of the landing.'} read_agent with view "transcript" shows how far the landing got.`
  return {
    agent_id,
    ...(ended ?? { landed: false, reason: unknown }),
    ...(!repeated && output !== '' && { output }),
    ...(notes && { notes }),
    ...(truncated && { truncated }),
  }
}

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
export function renderLanding(ended: Landing): string[] {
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

/** A test run says at its end what failed. */
function tail(text: string, length: number): string {
  return text.length <= length ? text : text.slice(text.length - length).replace(/^[\udc00-\udfff]/, '')
}

/** A label, or a model's or a branch's name, is cut below this only when the rest is down to a few characters. */
const NAME_CHARS = 60

/** Cuts each field of a notice to about `chars`. The log keeps the whole, and `read_agent` pages it. */
export function clipNotice(notice: Notice, chars: number): Notice {
  let truncated = false
  const text = (whole: string, cut = head): string => {
    truncated ||= whole.length > chars
    return cut(whole, chars)
  }
  const list = <Item>(items: Item[]): Item[] => {
    let left = chars
    const kept = items.filter((item) => (left -= typeof item === 'string' ? item.length + 4 : 100) >= 0)
    truncated ||= kept.length < items.length
    return kept
  }
  const outcome = <Outcome extends Omit<TurnOutcome, 'message_id'>>(whole: Outcome): Outcome => {
    const cut = { ...whole, output: text(whole.output) }
    if (whole.diagnostic) cut.diagnostic = text(whole.diagnostic, ellipsize)
    // Half a value would not satisfy its schema.
    if (whole.structured !== undefined && JSON.stringify(whole.structured).length > chars) {
      delete cut.structured
      truncated = true
    }
    return cut
  }
  const name = (full: string): string => {
    const most = Math.max(chars, Math.min(chars * 4, NAME_CHARS))
    truncated ||= full.length > most
    return ellipsize(full, most)
  }
  const clipCheck = (whole: Check): Check => ({
    ...whole,
    command: text(whole.command, ellipsize),
    output: text(whole.output, tail),
  })
  const clipLanding = (whole: Landing): Landing => {
    const cut = { ...whole }
    if (whole.into) cut.into = name(whole.into)
    // Its fix comes last.
    if (whole.reason) cut.reason = text(whole.reason, chars > NAME_CHARS ? abridge : ellipsize)
    if (whole.conflicts) cut.conflicts = list(whole.conflicts)
    if (whole.check) cut.check = clipCheck(whole.check)
    return cut
  }
  const clipRun = ({ failures, ...counts }: RunSummary): RunSummary => {
    const kept = failures?.filter((_, index) => JSON.stringify(failures.slice(0, index + 1)).length <= chars)
    truncated ||= kept?.length !== failures?.length
    return { ...counts, ...(kept && { failures: kept }) }
  }
  const clipSettlement = (whole: Settlement): Settlement => {
    const cut = outcome(whole)
    if (whole.check) cut.check = clipCheck(whole.check)
    if (whole.landing) cut.landing = clipLanding(whole.landing)
    if (whole.workflow) cut.workflow = clipRun(whole.workflow)
    // A script's value is its only answer, so its start is shown.
    if (whole.workflow && whole.structured !== cut.structured)
      cut.output = text(typeof whole.structured === 'string' ? whole.structured : JSON.stringify(whole.structured))
    cut.label = name(whole.label)
    if (whole.model) cut.model = name(whole.model)
    if (whole.earlier_turns) cut.earlier_turns = list(whole.earlier_turns).map(outcome)
    for (const key of ['changed_files', 'denied', 'notes'] as const) if (whole[key]) cut[key] = list(whole[key])
    return cut
  }
  const cut = isSettlement(notice) ? clipSettlement(notice) : { ...notice, output: text(notice.output) }
  return truncated ? { ...cut, truncated } : notice
}

/** Below this a cut answer says too little, and it is better left for the next result. */
const FAIR_SHARE = 400

/**
 * As many of the first notices as `fits` accepts, sharing the room evenly.
 * The first `required` ones are included however far they must be cut.
 */
export function fitNotices(
  notices: readonly Notice[],
  { chars, required, fits }: { chars: number; required: number; fits: (notices: Notice[]) => boolean },
): Notice[] {
  const clipped = (count: number, share: number): Notice[] =>
    notices.slice(0, count).map((notice) => clipNotice(notice, share))
  const count = largest(Math.min(required, notices.length), notices.length, (size) => fits(clipped(size, FAIR_SHARE)))
  return clipped(
    count,
    largest(1, chars, (share) => fits(clipped(count, share))),
  )
}
