// Asks a running Claude Code what its messages leave out. Its SDK may drop these calls, so each can go unanswered.

import * as z from 'zod'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { type Totals, totals } from './messages.ts'
import type { Query } from './sdk.ts'

/** Its messages are not read meanwhile. */
const ANSWER_MS = 2000

const usageReply = z.object({ session: z.object({ model_usage: totals }) })
const settingsReply = z.object({ applied: z.object({ effort: z.string().nullable() }) })

export interface Inquiry {
  /** Waits for as long as the program takes to start. */
  totalsAtStart(): Promise<Totals | undefined>
  totals(): Promise<Totals | undefined>
  /** The effort that it sends. Null for a model that takes none. */
  effort(): Promise<string | null | undefined>
}

export function inquiryOf(query: Query): Inquiry {
  async function totalsAtStart(): Promise<Totals | undefined> {
    const asking = query.usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET?.({ skipBehaviors: true })
    return usageReply.safeParse(await asking?.catch(() => {})).data?.session.model_usage
  }
  async function effort(): Promise<string | null | undefined> {
    return settingsReply.safeParse(await query.getSettings?.().catch(() => {})).data?.applied.effort
  }
  return {
    totalsAtStart,
    totals: () => withTimeout(ANSWER_MS, totalsAtStart()),
    effort: () => withTimeout(ANSWER_MS, effort()),
  }
}
