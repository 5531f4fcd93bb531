// No model reads the notices that the page's messages bring, and the person has them in the transcript. Left unread,
// they would keep their agents from being pruned, and go to a host once `ui` has ended.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Service } from '../../runtime/contract/api.ts'

const EVERY_MS = 1000

/** Marks this connection's notices read, for as long as an agent that it has given work is live. */
export class OwnNotices {
  private readonly followed = new Set<string>()
  private reading?: Promise<void>
  private readonly timer = setInterval(() => void this.read(), EVERY_MS).unref()

  constructor(private readonly service: Pick<Service, 'collect' | 'markRead'>) {}

  follow(agentId: string): void {
    this.followed.add(agentId)
  }

  /** Reads once more, unless the runtime does not answer. */
  async close(): Promise<void> {
    clearInterval(this.timer)
    await Promise.race([this.read().then(() => this.read()), sleep(2 * EVERY_MS, undefined, { ref: false })])
  }

  private read(): Promise<void> {
    return (this.reading ??= this.readOnce().finally(() => (this.reading = undefined)))
  }

  private async readOnce(): Promise<void> {
    let about = [...this.followed]
    if (about.length === 0) return
    this.followed.clear()
    try {
      const { notices, running } = await this.service.collect({ about })
      if (notices.length > 0) await this.service.markRead({ noticeIds: notices.map((notice) => notice.notice_id) })
      else about = running.map(({ agentId }) => agentId)
    } catch {
      // The page shows what is wrong with the settings or the runtime, and this is tried again.
    }
    for (const agentId of about) this.follow(agentId)
  }
}
