import { noticeIdFor } from '../contract/ids.ts'
import type { Settlement, TurnOutcome } from '../contract/notice.ts'
import { isWithin, nameIn } from '../util/paths.ts'
import { listed } from '../util/text.ts'
import { summaryOf } from './run.ts'
import { hasInput } from './session.ts'
import type { Session, Tally } from './state.ts'

/** What committing a worktree adds to a settlement. */
export interface Committed extends Pick<Settlement, 'branch' | 'changed_files' | 'notes'> {
  /** Why its work is in no state to be committed, and the fix. */
  unfinished?: string
}

const NO_VALUE =
  'It finished without a value that satisfies output_schema. Start a new agent with a clearer task or a simpler schema.'

const STILL_ASKS = 'It was stopped while it waited for an answer. The next message is taken as that answer.'

const NO_FOLLOW_UP = 'It was one-shot, so it takes no follow-up. Start a new agent to go on.'

const RESUME =
  'A workflow takes no message. What its steps have finished is kept: to go on, call workflow with this id as resume_from.'

function notesOnSteps({ run, descriptor }: Session): string[] {
  if (!run) return []
  const passedOn = [...run.notes].filter((note) => !descriptor.notes?.includes(note))
  const unlanded = run.unlanded.size > 0 ? [`Work is still on the branches of ${listed([...run.unlanded])}.`] : []
  return [...unlanded, ...passedOn.map((note) => `Of a step: ${note}`)]
}

/** A missing value is an error only in the last turn on its task: notices and steers may add turns that give it. */
function outcomesOf(turns: Tally['turns']): TurnOutcome[] {
  return turns.map((tallied, index) => {
    const { needsValue, amends: _, ...turn } = tallied
    const next = turns[index + 1]
    const isLast = next?.message_id !== turn.message_id && !next?.amends
    const fails = needsValue && isLast && turn.stop_reason === 'completed'
    return fails ? { ...turn, stop_reason: 'error', diagnostic: NO_VALUE } : turn
  })
}

type Ending = Pick<Settlement, 'stop_reason' | 'output' | 'structured' | 'diagnostic' | 'earlier_turns' | 'check'>

/** Why a turn that completed does not count as done. */
function shortfallOf({ descriptor, tally: { check } }: Session, committed: Committed | undefined): string | undefined {
  if (descriptor.check === undefined || check.passed) return committed?.unfinished
  const failed = `Its check failed ${check.rounds} time(s), so its work is not done, whatever its answer says. Send a message to go on.`
  return [failed, committed?.unfinished].filter(Boolean).join(' ')
}

export function endingOf(session: Session, committed?: Committed): Ending {
  const { descriptor, tally, parked, lastSettlement } = session
  // An activation that only landed leaves the child's last outcome standing.
  if (tally.turns.length === 0 && tally.landing && lastSettlement) {
    const { stop_reason, output, structured, diagnostic, check } = lastSettlement
    return { stop_reason, output, structured, diagnostic, check }
  }
  const earlier = outcomesOf(tally.turns)
  const last = earlier.pop()
  // An interrupt that came when nothing was left to do has cut nothing short.
  const cutShort = !last || (parked !== undefined && (hasInput(session) || tally.check.isDue))
  // The interrupt then takes the last turn's place, which must not hide that turn's failure.
  if (cutShort && last && !['completed', 'aborted'].includes(last.stop_reason)) earlier.push(last)
  const shortfall = !cutShort && last.stop_reason === 'completed' ? shortfallOf(session, committed) : undefined
  const { rounds, passed, output } = tally.check
  return {
    stop_reason: cutShort ? 'aborted' : shortfall === undefined ? last.stop_reason : 'error',
    output: last?.output ?? '',
    structured: last?.structured,
    diagnostic: cutShort ? parked : (shortfall ?? last.diagnostic),
    earlier_turns: earlier.length > 0 ? earlier : undefined,
    check: descriptor.check === undefined ? undefined : { command: descriptor.check, passed, rounds, output },
  }
}

function settlementFromTally(session: Session, committed?: Committed): Settlement {
  const { header, descriptor, tally, inbox, question, ranOn: model = descriptor.model } = session
  const { stop_reason, output, structured, diagnostic, earlier_turns, check } = endingOf(session, committed)
  const written = [...tally.changed].map((file) =>
    isWithin(descriptor.cwd, file) ? nameIn(descriptor.cwd, file) : file,
  )
  // Git knows nothing of what it wrote outside its worktree, as under a grant.
  const elsewhere = [...tally.changed].filter((file) => !isWithin(session.worktree?.path ?? descriptor.cwd, file))
  const changed = committed?.changed_files ? [...committed.changed_files, ...elsewhere] : written
  const unfinished =
    committed?.unfinished === undefined || diagnostic?.includes(committed.unfinished) ? [] : [committed.unfinished]
  // What was said of its start would only be noise beside a landing.
  const opening = tally.landing ? [] : (descriptor.notes ?? [])
  const asks = question && !question.answer ? [STILL_ASKS] : []
  const denied = [...tally.denied, ...(session.run?.denied ?? [])]
  const closing = [...unfinished, ...(committed?.notes ?? []), ...notesOnSteps(session)]
  const notes = [...new Set([...opening, ...tally.notes, ...asks, ...closing])]
  return {
    source: 'subagent-settled',
    notice_id: noticeIdFor(`${header.id} ${session.seq}`),
    agent_id: header.id,
    label: descriptor.label,
    stop_reason,
    output,
    ...(structured !== undefined && { structured }),
    ...(diagnostic !== undefined && { diagnostic }),
    ...(earlier_turns && { earlier_turns }),
    ...(inbox.length > 0 && descriptor.mode === 'continuable' && { parked: inbox.length }),
    provider: descriptor.provider,
    ...(model !== undefined && { model }),
    ...(tally.usage && { usage: tally.usage }),
    ...(changed.length > 0 && { changed_files: changed.sort() }),
    ...(denied.length > 0 && { denied }),
    ...(committed?.branch !== undefined && { branch: committed.branch }),
    ...(check && { check }),
    ...(session.run && { workflow: summaryOf(session.run) }),
    ...(tally.landing && { landing: tally.landing }),
    ...(tally.landing && tally.turns.length === 0 && { repeated: true as const }),
    ...(notes.length > 0 && { notes }),
  }
}

/** How an activation ended, once it has no work and no live child. */
export function settlementOf(session: Session, committed?: Committed): Settlement {
  const settlement = settlementFromTally(session, committed)
  if (session.descriptor.mode === 'continuable' || settlement.stop_reason === 'completed') return settlement
  // Diagnostics are written without knowing the mode, and most of them advise a follow-up.
  return { ...settlement, notes: [...(settlement.notes ?? []), session.run ? RESUME : NO_FOLLOW_UP] }
}

/** What the parent is told when a child's log gave out before its settlement could be written. */
export function lostSettlementOf(session: Session, cause: string): Settlement {
  return {
    ...settlementFromTally(session),
    notice_id: noticeIdFor(`${session.header.id} lost ${session.seq}`),
    stop_reason: 'error',
    ...(session.turn && { output: session.turn.output }),
    diagnostic: `${cause}, so the agent could not go on. The file was left as it is. Start a new agent.`,
  }
}
