// A host that outlives its servers, and knows which of its calls were acknowledged.

import { setTimeout } from 'node:timers/promises'
import type { Notice } from '../../../src/index.ts'
import { deferred } from '../../../src/runtime/util/deferred.ts'
import { type McpHost, type Reply, startServer } from '../../support/mcp-host.ts'
import { signal } from './processes.ts'
import { STALL_MS } from './site.ts'

/** The times when a call may be refused as `UNAVAILABLE`: while the disk is full or the runtime is paused. */
export class Outages {
  private over = Promise.resolve()
  private endedAt = -Infinity

  async during(fault: () => Promise<void>) {
    this.endedAt = Infinity
    this.over = fault().finally(() => (this.endedAt = performance.now()))
    await this.over
  }

  /** Whether one explains this refusal of a call that began at `since`. If so, it waits until that is over. */
  async excuse(refusal: string, since: number) {
    // The runtime tries a refused write again only every so often, and refuses waits until then.
    if (!refusal.startsWith('UNAVAILABLE') || since > this.endedAt + 2000) return false
    await Promise.all([this.over, setTimeout(100)])
    return true
  }
}

export class Refused extends Error {}

type Arguments = { message?: string; interrupt?: boolean; [more: string]: unknown }

export class Host {
  /** What it was told, and by which of its servers. A call's own `result` may repeat a notice. */
  readonly heard: { notice: Notice; isResult: boolean; server: number }[] = []
  /** The messages with which it stopped a turn. */
  readonly interrupts = new Set<string>()
  unanswered = 0
  private current?: { server: McpHost; closed: Promise<void>; isEnded: boolean }
  private mayCall = deferred()
  private servers = 0

  constructor(
    private readonly options: Parameters<typeof startServer>[0],
    private readonly outages: Outages,
  ) {}

  get pid() {
    return this.current?.server.pid as number
  }

  /** Starts a server, and makes no call until `quiet` ends. */
  async start(quiet?: () => Promise<void>) {
    try {
      const server = await startServer(this.options)
      const closed = deferred()
      // oxlint-disable-next-line unicorn/prefer-add-event-listener -- the SDK's client has no other hook
      server.client.onclose = () => closed.resolve()
      this.current = { server, closed: closed.promise, isEnded: false }
      this.servers++
      await quiet?.()
    } finally {
      this.mayCall.resolve()
    }
  }

  /** Ends its server. Calls wait for the next `start`. */
  async end(how: NodeJS.Signals) {
    if (!this.current || this.current.isEnded) return
    this.current.isEnded = true
    this.mayCall = deferred()
    signal([this.pid], how)
    await this.current.closed
  }

  async close() {
    await this.current?.server.close()
  }

  /** Undefined if a fault kept the answer away. The call may then have taken effect, or not. */
  async attempt(tool: string, args: Arguments = {}): Promise<Reply | undefined> {
    await this.mayCall.promise
    const { current, servers: server } = this
    if (!current) throw new Error('The host has no server')
    if (args.interrupt && args.message) this.interrupts.add(args.message)
    const began = performance.now()
    const reply = await current.server.call(tool, args, { timeout: STALL_MS }).catch((error) => {
      if (!current.isEnded) throw new Error(`${tool} ${JSON.stringify(args)} got no answer: ${error}`)
    })
    if (reply?.structured) {
      for (const notice of reply.notices ?? []) this.heard.push({ notice, isResult: false, server })
      if (reply.result) this.heard.push({ notice: reply.result, isResult: true, server })
      return reply
    }
    if (reply && !current.isEnded && !(await this.outages.excuse(reply.text, began)))
      throw new Refused(`${tool} was refused: ${reply.text}`)
    this.unanswered++
    return undefined
  }

  /** For a call that can be repeated. */
  async call(tool: string, args: Arguments = {}): Promise<Reply> {
    return (await this.attempt(tool, args)) ?? this.call(tool, args)
  }
}
