// Tells a host what the agents of its waiting calls are doing. One request to the runtime serves all of those calls.

import type { Service } from '../runtime/contract/api.ts'
import { ellipsize } from '../runtime/util/text.ts'

/** Well inside any host's timeout that progress extends. */
const PROGRESS_MS = 2000

interface Waiter {
  agentIds: readonly string[]
  tell: (message: string) => void
}

export function listed(agentIds: readonly string[]): string {
  return ellipsize(agentIds.join(', '), 200)
}

function tell(waiter: Waiter, line?: string | null): void {
  waiter.tell(`Waiting for ${line ?? (listed(waiter.agentIds) || 'subagents')}`)
}

export class ProgressTicker {
  private readonly waiters = new Set<Waiter>()
  private timer?: NodeJS.Timeout
  private isAsking = false

  constructor(private readonly service: Pick<Service, 'progress'>) {}

  /** Sends progress at once, and then until the returned function is called. No ids stand for the caller's own agents. */
  add(waiter: Waiter): () => void {
    tell(waiter)
    this.waiters.add(waiter)
    this.timer ??= setInterval(() => void this.tick(), PROGRESS_MS)
    return () => {
      this.waiters.delete(waiter)
      if (this.waiters.size > 0) return
      clearInterval(this.timer)
      this.timer = undefined
    }
  }

  /** The host must hear something also if the runtime is slow to answer, or too old to know the call. */
  private async tick(): Promise<void> {
    const waiters = [...this.waiters]
    const lines = this.isAsking ? [] : await this.ask(waiters)
    for (const [index, waiter] of waiters.entries()) if (this.waiters.has(waiter)) tell(waiter, lines[index])
  }

  private async ask(waiters: Waiter[]): Promise<(string | null)[]> {
    this.isAsking = true
    try {
      return (await this.service.progress({ waits: waiters.map(({ agentIds }) => [...agentIds]) })).lines
    } catch {
      return []
    } finally {
      this.isAsking = false
    }
  }
}
