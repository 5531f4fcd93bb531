// An agent's status in words: a short page for `read_agent`, and one line for a progress message.

import type { Logged } from '../contract/events.ts'
import { describeFailures } from '../contract/notice-text.ts'
import type { Settlement, Usage } from '../contract/notice.ts'
import { describeHeldSteps, describeWait, type Now, type OpenCall } from '../contract/now.ts'
import {
  currentPhases,
  describeSteps,
  type PhaseProgress,
  type RunProgress,
  type RunReport,
} from '../contract/run-progress.ts'
import { stepsOf } from '../contract/steps.ts'
import { headlineOf, verdictOf } from '../contract/verdicts.ts'
import { formatDollars } from '../util/dollars.ts'
import { duration } from '../util/duration.ts'
import { isRecord } from '../util/is-record.ts'
import { parseJson } from '../util/lines.ts'
import { abridge, ellipsize, ending, head, largest, listed, oneLine, quote, spellOut } from '../util/text.ts'
import { unmistakable } from '../util/visible.ts'
import type { AccessRequest } from './state.ts'

/** The longest status, and so the most that it can show of a text. */
export const STATUS_CHARS = 2000
export const MOST_STEPS = 10
const MOST_NAMED = 3
const OUTPUT_LINES = 6
const PROGRESS_CHARS = 60
/** The marks that reorder text. `oneLine` removes the control characters. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g

/** What a live agent is doing. */
export interface Working {
  /** In a word or two of ours. */
  doing: string
  now: Now
  question?: string
  requests: AccessRequest[]
  began?: number
  /** Since it began, with its descendants'. */
  usage?: Usage
}

export interface StatusFacts extends Pick<Settlement, 'agent_id' | 'label' | 'provider' | 'model'> {
  state:
    | (Working & { children: { id: string; doing: string }[] })
    | { settlement: Settlement; began?: number; at: number }
  workflow?: RunReport
  /** The messages that have not run yet. */
  queued: number
  /** The end of its log. */
  events: readonly Logged[]
  withoutSecrets: (text: string) => string
}

function flat(text: string): string {
  return spellOut(oneLine(text), REORDERING)
}

/** The start of somebody else's text, in quotes, within a line of ours. */
function excerpt(text: string, chars: number): string {
  return JSON.stringify(ellipsize(flat(head(text, chars * 10)), chars))
}

function fromEnd(text: string, chars: number): string {
  return text.length <= chars ? text : `…${ending(text, chars - 1)}`
}

/** A call's arguments without their names, which a person can do without. */
function gistOf(input: string): string {
  const value = parseJson(input)
  if (!isRecord(value)) return input
  return Object.values(value)
    .map((each) => (typeof each === 'string' ? each : JSON.stringify(each)))
    .join(' ')
}

export function describeCost(usage: Usage | undefined): string {
  return usage?.cost_usd === undefined ? 'cost unknown' : `cost ${formatDollars(usage.cost_usd)}`
}

function describeCall({ name, started_at }: OpenCall, time: number, input = ''): string {
  return `running ${excerpt(name, 40)}${input} for ${duration(time - started_at)}`
}

function askedIn({ access }: AccessRequest): [verb: string, what: string] {
  return 'write' in access ? ['write in', access.write] : ['reach', access.domain]
}

function describePhase({ title, ...counts }: PhaseProgress): string {
  return `${title === '' ? 'In no phase' : `Phase ${excerpt(title, 40)}`}: ${describeSteps(counts)}`
}

function describeRunBriefly(progress: RunProgress, held: string): string {
  const titles = currentPhases(progress).flatMap(({ title }) => (title === '' ? [] : excerpt(title, 30)))
  const logged = progress.last_line ? `; logged ${excerpt(progress.last_line, PROGRESS_CHARS)}` : ''
  return `${titles.length > 0 ? `in phase ${listed(titles, MOST_NAMED)}; ` : ''}steps: ${describeSteps(progress.steps)}${held}${logged}`
}

/** What it is doing, without the time and the cost. */
export function briefly({ doing, now, question, requests }: Working, time: number): string {
  const { wait, calls, text, last_call: last, workflow } = now
  const [call] = calls
  const [request] = requests
  const said = (what = ''): string => (what.trim() === '' ? '' : ` ${excerpt(what, PROGRESS_CHARS)}`)
  const printed = (output = ''): string => {
    const line = output.trimEnd().split('\n').at(-1)
    return line ? `, printed${said(line)}` : ''
  }
  if (wait?.for === 'approval' && request) return `${doing} to ${askedIn(request)[0]}${said(askedIn(request)[1])}`
  if (wait?.for === 'answer') return `${doing} to${said(question)}`
  if (wait) return describeWait(wait, time) + said(wait.command ?? wait.cause) + printed(wait.output)
  if (workflow) return describeRunBriefly(workflow, describeHeldSteps(now))
  if (call) return describeCall(call, time, said(gistOf(call.input))) + printed(call.output)
  if (text) return `${doing}${said(fromEnd(flat(text), PROGRESS_CHARS))}`
  return last ? `${doing} after ${excerpt(last.name, 40)}${said(gistOf(last.input))}` : doing
}

/** How much room each kind of thing gets. */
interface Widths {
  main: number
  step: number
  steps: number
}

function quoted(text: string | undefined, chars: number): string[] {
  return text?.trim() ? [quote(abridge(flat(abridge(text, chars * 4)), chars))] : []
}

function outputLines(output: string | undefined, chars: number): string[] {
  const lines = output?.split('\n').map(flat).filter(Boolean).slice(-OUTPUT_LINES) ?? []
  return lines.length > 0 ? ['Its output so far ends with:', quote(fromEnd(lines.join('\n'), chars))] : []
}

function andMore(all: readonly unknown[], what: string): string[] {
  return all.length > MOST_NAMED ? [`And ${all.length - MOST_NAMED} more ${what}.`] : []
}

function requestLines(request: AccessRequest, chars: number): string[] {
  const [verb, what] = askedIn(request)
  return [
    `It asks to ${verb}:`,
    quote(unmistakable(abridge(what, chars))),
    'Its reason:',
    ...quoted(request.reason, chars / 2),
    `Only the user may answer: in the host's form or view, on the dashboard, or with "subagent-mcp approve ${request.id}" or "deny".`,
  ]
}

function nowLines(
  { doing, now: { wait, calls, text }, question, requests }: Working,
  time: number,
  widths: Widths,
): string[] {
  if (wait) {
    const since = wait.since === undefined ? '' : ` (for ${duration(time - wait.since)})`
    return [
      `Now: ${describeWait(wait, time)}${since}.`,
      ...quoted(wait.command ?? wait.cause, widths.main / 2),
      ...outputLines(wait.output, widths.main),
      ...(wait.for === 'answer'
        ? [...quoted(question, widths.main * 2), "Its parent's next message is the answer."]
        : []),
      ...requests.slice(0, MOST_NAMED).flatMap((request) => requestLines(request, widths.main)),
      ...andMore(requests, 'request(s)'),
    ]
  }
  if (calls.length === 0) return [`Now: ${doing}.`, ...quoted(text && fromEnd(flat(text), widths.main), widths.main)]
  return [
    ...calls
      .slice(0, MOST_NAMED)
      .flatMap((call) => [
        `Now: ${describeCall(call, time)}.`,
        ...quoted(call.input, widths.main / 2),
        ...outputLines(call.output, widths.main),
      ]),
    ...andMore(calls, 'call(s)'),
  ]
}

function settledLines({ diagnostic, check, landing }: Settlement, widths: Widths): string[] {
  return [
    ...quoted(diagnostic, widths.main),
    ...(check ? [`Its check ${verdictOf(check)}.`] : []),
    ...(landing ? ['Its landing:', ...quoted(headlineOf(landing), widths.step)] : []),
  ]
}

function runLines({ summary, ...progress }: RunReport, widths: Widths): string[] {
  const { phases, more_phases = 0, last_line } = progress
  const [busy] = currentPhases(progress)
  const current = busy ? phases.indexOf(busy) : phases.length
  const first = Math.max(0, Math.min(current, phases.length - widths.steps))
  const shown =
    progress.phase === undefined && phases.every(({ title }) => title === '')
      ? []
      : phases.slice(first, first + widths.steps)
  const left = shown.length > 0 ? phases.length - shown.length + more_phases : 0
  return [
    `Steps: ${describeSteps(progress.steps)}.`,
    ...shown.map((phase) => `${describePhase(phase)}.`),
    ...(left > 0 ? [`And ${left} more phase(s).`] : []),
    ...(summary.failed > 0 ? [`${summary.failed} failure(s):`] : []),
    ...describeFailures(summary)
      .slice(0, widths.steps)
      .flatMap((failure) => quoted(failure, widths.main / 2)),
    ...(last_line ? ['It logged last:', ...quoted(last_line, widths.step)] : []),
  ]
}

export interface PastStep {
  at: number
  verb: string
  what: string
  isResult?: boolean
}

/** Oldest first. */
export function pastSteps(events: readonly Logged[]): PastStep[] {
  return events.flatMap((event) => {
    // The status begins with these.
    if (event.type === 'descriptor' || event.type === 'settled') return []
    if (event.type === 'tool-result' && !event.isError)
      return [{ at: event.at, verb: 'gets', what: `${event.name}: ${event.text}`, isResult: true }]
    if (event.type === 'turn-ended' && event.output) return [{ at: event.at, verb: 'answers', what: event.output }]
    return stepsOf(event).map(([, verb, what]) => ({ at: event.at, verb, what }))
  })
}

function summaryLines({ agent_id, label, provider, model, state, queued }: StatusFacts, time: number): string[] {
  const isSettled = 'settlement' in state
  const { usage } = isSettled ? state.settlement : state
  const runsOn = [provider, model].flatMap((name) => (name === undefined ? [] : excerpt(name, 50))).join(', ')
  const how = isSettled ? `settled as ${state.settlement.stop_reason} ${duration(time - state.at)} ago` : 'is running'
  const took = state.began === undefined ? [] : [duration((isSettled ? state.at : time) - state.began)]
  const tokens = usage ? [`${usage.input_tokens} tokens in and ${usage.output_tokens} out`] : []
  const waiting = isSettled ? 'parked until the next message' : 'queued'
  return [
    `${agent_id} ${excerpt(label, 60)} (${runsOn}) ${how}.`,
    `This run${isSettled ? '' : ' so far'}: ${[...took, ...tokens, describeCost(usage)].join(', ')}.`,
    ...(queued > 0 ? [`${queued} message(s) ${waiting}.`] : []),
  ]
}

/** At most `chars` long, also as a JSON string. */
export function renderStatus(facts: StatusFacts, time: number, chars: number): string {
  const { state, workflow } = facts
  const all = workflow ? [] : pastSteps(facts.events)
  // Its calls say more of what it did than their results, so only the latest of those is shown.
  const lastResult = all.findLast(({ isResult }) => isResult)
  const steps = all
    .filter((step) => !step.isResult || step === lastResult)
    .slice(-MOST_STEPS)
    // Both ends of a long text are shown, and a secret may lie across either cut.
    .map((step) => ({ ...step, what: facts.withoutSecrets(abridge(step.what, 20_000)) }))
  const children = 'children' in state ? state.children : []
  const compose = (percent: number): string => {
    const widths = {
      main: 60 + 6 * percent,
      step: 60 + percent,
      steps: 2 + Math.floor(((MOST_STEPS - 2) * percent) / 100),
    }
    return [
      ...summaryLines(facts, time),
      ...('settlement' in state ? settledLines(state.settlement, widths) : nowLines(state, time, widths)),
      ...(workflow ? runLines(workflow, widths) : []),
      ...children.slice(0, MOST_NAMED).map(({ id, doing }) => `Its child ${id} is ${doing}.`),
      ...andMore(children, 'live child(ren)'),
      ...(steps.length > 0 ? ['Last steps:'] : []),
      ...steps
        .slice(-widths.steps)
        .flatMap(({ at, verb, what }) => [`[${duration(time - at)} ago] ${verb}`, ...quoted(what, widths.step)]),
    ].join('\n')
  }
  const fits = (text: string): boolean => JSON.stringify(text).length <= chars
  const text = compose(largest(0, 100, (percent) => fits(compose(percent))))
  return head(
    text,
    largest(0, text.length, (length) => fits(head(text, length))),
  )
}
