import { relative } from 'node:path'
import { noticeIdFor } from '../contract/ids.ts'
import type { Committed, Settlement, TurnOutcome } from '../contract/notice.ts'
import { isWithin } from '../util/paths.ts'
import type { Session, Tally } from './session.ts'

const NO_VALUE =
  'It finished without a value that satisfies output_schema. Start a new agent with a clearer task or a simpler schema.'

const NO_FOLLOW_UP = 'It was one-shot, so it takes no follow-up. Start a new agent to go on.'

/** A missing value is an error only in the last turn on its message: notices may add turns that give it. */
function outcomesOf(turns: Tally['turns']): TurnOutcome[] {
  return turns.map(({ needsValue, ...turn }, index) => {
    const isLast = turns[index + 1]?.message_id !== turn.message_id
    const fails = needsValue && isLast && turn.stop_reason === 'completed'
    return fails ? { ...turn, stop_reason: 'error', diagnostic: NO_VALUE } : turn
  })
}

function settlementFromTally(session: Session, committed?: Committed): Settlement {
  const { header, descriptor, tally, parked, inbox, unread } = session
  const earlier = outcomesOf(tally.turns)
  const last = earlier.pop()
  // An interrupt that came when nothing was left to do has cut nothing short.
  const cutShort = !last || (parked !== undefined && (inbox.length > 0 || unread.some(({ wakes }) => wakes)))
  // The interrupt then takes the last turn's place, which must not hide that turn's failure.
  if (cutShort && last && !['completed', 'aborted'].includes(last.stop_reason)) earlier.push(last)
  const diagnostic = cutShort ? parked : last.diagnostic
  const written = [...tally.changed].map((file) =>
    isWithin(descriptor.cwd, file) ? relative(descriptor.cwd, file) : file,
  )
  const changed = committed?.changed_files ?? written
  const notes = [...new Set([...(descriptor.notes ?? []), ...tally.notes, ...(committed?.notes ?? [])])]
  return {
    source: 'subagent-settled',
    notice_id: noticeIdFor(`${header.id} ${session.seq}`),
    agent_id: header.id,
    label: descriptor.label,
    stop_reason: cutShort ? 'aborted' : last.stop_reason,
    output: last?.output ?? '',
    ...(last?.structured !== undefined && { structured: last.structured }),
    ...(diagnostic !== undefined && { diagnostic }),
    ...(earlier.length > 0 && { earlier_turns: earlier }),
    ...(inbox.length > 0 && descriptor.mode === 'continuable' && { parked: inbox.length }),
    provider: descriptor.provider,
    ...(descriptor.model !== undefined && { model: descriptor.model }),
    ...(tally.usage && { usage: tally.usage }),
    ...(changed.length > 0 && { changed_files: changed.sort() }),
    ...(tally.denied.size > 0 && { denied: [...tally.denied] }),
    ...(committed?.branch !== undefined && { branch: committed.branch }),
    ...(notes.length > 0 && { notes }),
  }
}

/** How an activation ended, once it has no work and no live child. */
export function settlementOf(session: Session, committed?: Committed): Settlement {
  const settlement = settlementFromTally(session, committed)
  if (session.descriptor.mode === 'continuable' || settlement.stop_reason === 'completed') return settlement
  // Diagnostics are written without knowing the mode, and most of them advise a follow-up.
  return { ...settlement, notes: [...(settlement.notes ?? []), NO_FOLLOW_UP] }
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
