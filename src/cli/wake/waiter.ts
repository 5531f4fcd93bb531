// Decides, for every host, when a conversation is to be woken.
import { setTimeout } from 'node:timers/promises'
import type { Replies } from '../../runtime/contract/api.ts'
import { hasEnded, newServerId } from '../../runtime/util/server-id.ts'
import { type History, MAX_ROUNDS } from './history.ts'
import type { Journal } from './journal.ts'
import { Lookout } from './lookout.ts'

/** These reach the model outside any tool result, so they hold nothing that a child wrote. */
export const WAKE_MESSAGE =
  'A subagent has settled, sent a report or asked for access. Call the wait_agent tool with timeout_seconds 0 to read it.'
export const LAST_WAKE_MESSAGE = `${WAKE_MESSAGE} You have now delegated on ${MAX_ROUNDS} wakes with no word from the user, so further work wakes you only once they write. Tell them so.`

export interface Timing {
  /** News must stay unread from one look to the next: a tool call in progress may be about to carry it. */
  pollMs: number
  /** Time for the host's server to bring a runtime back. */
  absentMs: number
  /** How long news is held for a turn that may be over. */
  turnMs: number
}
const TIMING: Timing = { pollMs: 500, absentMs: 30_000, turnMs: 120_000 }

export interface Watch {
  journal: Journal
  /** Given for a host that has one conversation at a time. All children of that process then count. */
  hostPid?: number
  /** The host says nothing when the person interrupts a turn, and a wake joins one that is still running. */
  mayMissEnd?: boolean
  /** Its end would wake the host, so with nothing to wait for it stays, until the host has quit. */
  stays?: boolean
  /** No waiter begins after each turn, so this one also waits for the person to lift the bound. */
  spansTurns?: boolean
  /** Brings the journal up to date before each look. */
  follow?(): Promise<void>
  timing?: Partial<Timing>
}

function ownChildren(
  { children }: Replies['news'],
  history: History,
  { hostPid, spansTurns }: Watch,
): Replies['news']['children'] {
  const isOwn = (agentId: string, server: string): boolean =>
    hostPid !== undefined || (history.roundOf.has(agentId) && server === history.latest?.server)
  return children
    .filter(({ agentId, server }) => isOwn(agentId, server) && (spansTurns || history.mayWakeFor(agentId)))
    .map((child) => ({ ...child, unread: child.unread.filter((id) => !history.heard.has(id)) }))
    .filter(({ isLive, unread }) => isLive || unread.length > 0)
}

/** Gives what to wake the conversation with, or nothing if no news can come or a later waiter has taken over. */
export async function awaitWake(watch: Watch): Promise<string | undefined> {
  const { journal, stays } = watch
  const { pollMs, absentMs, turnMs } = { ...TIMING, ...watch.timing }
  const lookout = new Lookout(journal.dataDir)
  const waiter = newServerId()
  let isListed = false
  let firstSeen = new Map<string, number>()
  let looksInVain = 0
  try {
    for (; ; await setTimeout(pollMs)) {
      const { latest } = journal.read()
      const hostPid = watch.hostPid ?? latest?.hostPid
      if (hostPid === undefined) return undefined
      if (watch.hostPid === undefined && latest && hasEnded(latest.server)) return undefined
      const sight = await lookout.look(hostPid)
      // Where nothing was ever delegated, nothing is made either.
      if (sight === 'absent' && !isListed && !latest) return undefined
      if (!isListed) journal.append({ type: 'waits', waiter })
      isListed = true
      await watch.follow?.()
      const history = journal.read()
      if (history.waiter !== waiter) return undefined

      if (sight === 'older') {
        // Its successor comes when its agents have settled. It cannot tell one process's conversations apart.
        const due = watch.hostPid === undefined ? undefined : await lookout.waitInOlder(hostPid)
        if (due !== undefined) return due ? WAKE_MESSAGE : undefined
        continue
      }
      const children = sight === 'absent' ? [] : ownChildren(sight, history, watch)
      if (children.length === 0) {
        const isUnsure = sight === 'absent' || sight.isPartial
        if (stays || (isUnsure && ++looksInVain * pollMs < absentMs)) continue
        return undefined
      }
      looksInVain = 0

      const [before, now] = [firstSeen, performance.now()]
      const news = children.flatMap(({ agentId, isAwaited, unread }) =>
        isAwaited || !history.mayWakeFor(agentId) ? [] : unread,
      )
      firstSeen = new Map(news.map((id) => [id, before.get(id) ?? now]))
      const holdMs = !history.isInTurn ? 0 : watch.mayMissEnd ? turnMs : Infinity
      if (!news.some((id) => now - (before.get(id) ?? Infinity) >= holdMs)) continue
      journal.append({ type: 'woke', news })
      return history.rounds < MAX_ROUNDS ? WAKE_MESSAGE : LAST_WAKE_MESSAGE
    }
  } finally {
    lookout.close()
  }
}
