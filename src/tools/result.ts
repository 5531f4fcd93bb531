import { fitNotices } from '../runtime/contract/notice-fit.ts'
import { renderNotice } from '../runtime/contract/notice-text.ts'
import { isSettlement, type Notice, type Settlement } from '../runtime/contract/notice.ts'
import type { ToolResult } from '../runtime/contract/provider.ts'
import { largest } from '../runtime/util/text.ts'
import type { Collected, DraftResult } from './definition.ts'
import { mentionRequests } from './open-requests.ts'

type Result = ToolResult & { notices: string[] }

/** A settlement is the call's own only if it is the agent's latest notice: an earlier one may be unread too. */
function ownSettlement(
  { resultOf: id }: DraftResult,
  { notices, repeats, running }: Collected,
): Settlement | undefined {
  const last = [...notices, ...repeats].findLast(({ agent_id }) => agent_id === id)
  return last && isSettlement(last) && !running.some(({ agentId }) => agentId === id) ? last : undefined
}

const LAND_NEXT = 'Work on a branch is not in your files until land_agent merges it. land_agent also discards it.'

/** Whether the latest news of some agent is a branch that nobody has tried to land. */
function hasBranchToLand(shown: Notice[], own: Settlement | undefined, { running }: Collected): boolean {
  const latest = new Map([...shown, ...(own ? [own] : [])].filter(isSettlement).map((each) => [each.agent_id, each]))
  for (const { agentId } of running) latest.delete(agentId)
  return [...latest.values()].some(({ branch, landing }) => branch !== undefined && !landing)
}

/** Hosts show their model either the text or the structured form, so each is whole and within `chars`. */
export function resultOf(
  draft: DraftResult,
  collected: Collected,
  { chars, canLand, notes = [], hasView }: { chars: number; canLand: boolean; notes?: string[]; hasView?: boolean },
): Result {
  const own = ownSettlement(draft, collected)
  const unread = [...(own ? [own] : []), ...collected.notices.filter((notice) => notice !== own)]
  const candidates = [...unread, ...collected.repeats.filter((notice) => notice !== own)]
  const requests = mentionRequests(collected.requests ?? [], chars, hasView)

  const compose = (fitted: Notice[], size: number): Result => {
    const [first] = fitted
    const result = own && first && isSettlement(first) ? first : undefined
    const notices = result ? fitted.slice(1) : fitted
    const more = collected.more + Math.max(0, unread.length - fitted.length)
    const notRepeated = candidates.length - Math.max(unread.length, fitted.length)
    const body = draft.body({ size, running: collected.running, result, notRepeated })
    const rendered = notices.map(renderNotice)
    const waiting = more > 0 ? [`${more} more notice(s) are unread. wait_agent with timeout_seconds 0 gets them.`] : []
    const land = canLand && hasBranchToLand(notices, result, collected) ? [LAND_NEXT] : []
    const next = [...land, ...(requests ? [requests.next] : [])]
    const noted = notes.map((note) => `Note: ${note}`)
    return {
      // The call's own result is the latest news, so it follows what came before it.
      text: [
        ...noted,
        ...(result ? [...rendered, body.text] : [body.text, ...rendered]),
        ...land,
        ...(requests ? [requests.text] : []),
        ...waiting,
      ].join('\n\n'),
      structured: {
        ...body.structured,
        ...(notes.length > 0 && { notes: [notes, body.structured.notes ?? []].flat() }),
        notices,
        ...(more > 0 && { more_notices: more }),
        ...requests?.structured,
        ...(next.length > 0 && { next: next.join(' ') }),
      },
      isError: body.isError,
      notices: [...fitted.map((notice) => notice.notice_id), ...(draft.carries ? [draft.carries.messageId] : [])],
      ...(draft.carries && { keep: draft.carries.keep }),
    }
  }
  const fits = ({ text, structured }: ToolResult, room = chars): boolean =>
    text.length <= room && JSON.stringify(structured).length <= room

  const { size = 0 } = draft
  const whole = compose(candidates, size)
  if (fits(whole)) return whole
  // Every call makes progress: a page has at least one item, and a wait at least one notice.
  const least = Math.min(size, 1)
  const required = draft.about ? 1 : 0
  // A body that is paged gets half of the room, if it needs that much.
  const reserved = largest(least, size, (each) => fits(compose(own ? [own] : [], each), chars / 2))
  const fitted = fitNotices(candidates, { chars, required, fits: (some) => fits(compose(some, reserved)) })
  const shown = largest(least, size, (each) => fits(compose(fitted, each)))
  return compose(fitted, shown)
}
