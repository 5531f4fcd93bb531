// Folds a workflow's latest run: its open calls, its phases and its failures.

import type { EventOf, Logged } from '../contract/events.ts'
import { isSettlement, type RunSummary, type Settlement } from '../contract/notice.ts'
import { isFailedLanding } from '../contract/verdicts.ts'
import { ellipsize, oneLine } from '../util/text.ts'

const CAUSE_CHARS = 300
const MOST_CAUSES = 5
const MOST_NAMED = 3
const MOST_PASSED_ON = 5

/** From when the script asks until it is given the result. */
export interface OpenCall extends Omit<EventOf<'call'>, 'type'> {
  settlement?: Settlement
}

/** Counts the calls that a child answers. Those that are asked and have not ended are queued or running. */
export interface Phase {
  asked: number
  done: number
  failed: number
  reused: number
}

export interface Failure {
  cause: string
  label?: string
  /** Absent where no child was started. */
  agentId?: string
}

export interface Run {
  message: EventOf<'message'>
  /** Some of its code came from a saved file, which a repository may have brought. */
  hasSavedCode: boolean
  /** By key. */
  open: Map<string, OpenCall>
  /** The same, by the child that answers. */
  awaited: Map<string, OpenCall>
  /** In order, by title. What is in no phase has the title "". */
  phases: Map<string, Phase>
  phase?: string
  lines: number
  lastLine?: string
  /** By child, or else by call or line. A child that is mended by a later call is taken off. */
  failures: Map<string, Failure>
  /** The children whose work is on a branch. */
  unlanded: Set<string>
  /** The first few that its steps' settlements had, which would otherwise reach nobody. */
  notes: Set<string>
  denied: Set<string>
}

/** Why the call that this settlement answers has failed, if it has. */
export function causeOf({ landing, stop_reason, diagnostic }: Settlement): string | undefined {
  if (landing) return isFailedLanding(landing) ? `not landed: ${landing.reason}` : undefined
  return stop_reason === 'completed' ? undefined : `${stop_reason}: ${diagnostic}`
}

/** Whether the script has made good what this child failed at before. */
export function mends(settlement: Settlement): boolean {
  return causeOf(settlement) === undefined && !settlement.landing?.discarded
}

export function runOf(message: EventOf<'message'>): Run {
  const run: Run = {
    message,
    hasSavedCode: message.workflow?.name !== undefined,
    open: new Map(),
    awaited: new Map(),
    phases: new Map(),
    lines: 0,
    failures: new Map(),
    unlanded: new Set(),
    notes: new Set(),
    denied: new Set(),
  }
  for (const title of message.workflow?.phases ?? []) phaseOf(run, title)
  return run
}

function phaseOf({ phases }: Run, title = ''): Phase {
  const phase = phases.get(title) ?? { asked: 0, done: 0, failed: 0, reused: 0 }
  phases.set(title, phase)
  return phase
}

function isStep({ kind }: Pick<OpenCall, 'kind'>): boolean {
  return kind !== 'glob' && kind !== 'load'
}

function fail({ failures }: Run, id: string, failure: Failure): void {
  failures.set(id, { ...failure, cause: ellipsize(oneLine(failure.cause), CAUSE_CHARS) })
}

function foldSettlement(run: Run, notice: Settlement): void {
  for (const list of ['notes', 'denied'] as const)
    for (const text of notice[list] ?? []) if (run[list].size < MOST_PASSED_ON) run[list].add(text)
  const call = run.awaited.get(notice.agent_id)
  if (call) call.settlement ??= notice
  if (notice.branch === undefined) run.unlanded.delete(notice.agent_id)
  else run.unlanded.add(notice.agent_id)
}

function foldEnd(run: Run, { key, error }: EventOf<'call-ended'>): void {
  const call = run.open.get(key)
  run.open.delete(key)
  if (!call || !isStep(call)) return
  const { agentId, label, phase, settlement } = call
  if (agentId !== undefined) run.awaited.delete(agentId)
  const cause = settlement ? causeOf(settlement) : error
  phaseOf(run, phase)[cause === undefined ? 'done' : 'failed'] += 1
  if (settlement && mends(settlement)) run.failures.delete(settlement.agent_id)
  if (cause === undefined) return
  if (settlement) fail(run, settlement.agent_id, { cause, label: settlement.label, agentId })
  else fail(run, key, { cause, label })
}

function foldLine(run: Run, { kind, text, key }: EventOf<'script-line'>): void {
  run.lines += 1
  if (kind === 'log') run.lastLine = text
  if (kind === 'phase') phaseOf(run, (run.phase = text))
  if (kind === 'caught' && !run.failures.has(key ?? '')) fail(run, `line ${run.lines}`, { cause: text })
}

export function foldRun(run: Run, event: Logged): void {
  if (event.type === 'received' && isSettlement(event.notice)) foldSettlement(run, event.notice)
  if (event.type === 'call-ended') foldEnd(run, event)
  if (event.type === 'script-line') foldLine(run, event)
  if (event.type === 'call-reused') {
    const phase = phaseOf(run, event.phase)
    phase.asked += 1
    phase.reused += 1
  }
  if (event.type !== 'call') return
  const { key, kind, agentId, label, phase } = event
  const call = { key, kind, agentId, label, phase }
  run.open.set(key, call)
  if (agentId !== undefined) run.awaited.set(agentId, call)
  if (isStep(call)) phaseOf(run, phase).asked += 1
  if (kind === 'load') run.hasSavedCode = true
}

/** What a workflow's settlement says of its run. The commonest causes come first. */
export function summaryOf({ phases, failures }: Run): RunSummary {
  const sum = (count: keyof Phase): number => [...phases.values()].reduce((all, phase) => all + phase[count], 0)
  const causes = new Map<string, NonNullable<RunSummary['failures']>[number]>()
  for (const { cause, label, agentId } of failures.values()) {
    const same = causes.get(cause) ?? { cause, count: 0, steps: [] }
    causes.set(cause, same)
    same.count += 1
    if (same.steps.length < MOST_NAMED && (label ?? agentId) !== undefined)
      same.steps.push({ agent_id: agentId, label })
  }
  const commonest = [...causes.values()].sort((a, b) => b.count - a.count).slice(0, MOST_CAUSES)
  return {
    ran: sum('done') + sum('failed'),
    reused: sum('reused'),
    failed: failures.size,
    ...(commonest.length > 0 && { failures: commonest }),
  }
}
