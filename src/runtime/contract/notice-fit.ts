// Cuts notices to the room that a tool's result or a parent's log has for them.

import { abridge, ellipsize, ending, head, largest } from '../util/text.ts'
import {
  type Check,
  isSettlement,
  type Landing,
  type Notice,
  type RunSummary,
  type Settlement,
  type TurnOutcome,
} from './notice.ts'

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
    // A test run says at its end what failed.
    output: text(whole.output, ending),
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
