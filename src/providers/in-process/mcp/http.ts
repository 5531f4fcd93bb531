// The transports to a server on HTTP. The SDK's own read a response of any size, and leave a call waiting for ever if
// its response breaks off.

import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { isJSONRPCRequest, type JSONRPCMessage, type RequestId } from '@modelcontextprotocol/sdk/types.js'
import { MB } from '../../../runtime/contract/response-limits.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { type BodyLimit, cutAt, EVENT_ENDS, failOver, TooLarge, withLimit } from '../limited-body.ts'
import { fetchFor } from '../network.ts'
import type { ServerAddress } from './address.ts'
import { failureOf, MAX_MESSAGE_BYTES } from './messages.ts'

type HttpAddress = Exclude<ServerAddress, { type: 'stdio' }>

export interface HttpEvents {
  /** No call on this connection can be answered any more. */
  lost(why: string): void
  /** A stream has ended early, as it would if the server had restarted. */
  doubt(): void
}

const RESUMING = {
  maxRetries: 2,
  initialReconnectionDelay: 1000,
  reconnectionDelayGrowFactor: 1.5,
  maxReconnectionDelay: 30_000,
}

/** A stream that lasts as long as the session is limited only by the event. */
function limitOf({ ok }: Response, isLasting: boolean): BodyLimit {
  if (!ok) return cutAt(MB)
  return isLasting ? failOver(Infinity, { bytes: MAX_MESSAGE_BYTES, end: EVENT_ENDS.sse }) : failOver(MAX_MESSAGE_BYTES)
}

function whyEnded(error: unknown): string {
  return error instanceof TooLarge ? `it sent ${error.message}, which is the limit` : 'its response broke off'
}

export function httpTransport(address: HttpAddress, { env }: Context, events: HttpEvents): Transport {
  const [url, send, requestInit] = [new URL(address.url), fetchFor(env), { headers: address.headers }]
  if (address.type === 'http') return new WatchedTransport(url, requestInit, send, events)
  // The older protocol has one stream for all answers, and a new stream would be another session.
  return new SSEClientTransport(url, {
    requestInit,
    async fetch(to, init) {
      const response = await send(to, init)
      if (init?.method === 'POST' || !response.ok) return withLimit(response, cutAt(MB))
      return withLimit(response, limitOf(response, true), (error) => setImmediate(() => events.lost(whyEnded(error))))
    },
  })
}

interface OpenCall {
  id: RequestId
  /** Set if the server can resume the stream that carries the answer. */
  lastEventId?: string
  failedResumes: number
}

/** Follows each call's response, so that a fault in it fails that call and no other. */
class WatchedTransport extends StreamableHTTPClientTransport {
  private readonly calls = new Map<unknown, OpenCall>()
  private isFlooded = false

  constructor(
    url: URL,
    requestInit: RequestInit,
    private readonly fetch: typeof globalThis.fetch,
    private readonly events: HttpEvents,
  ) {
    super(url, { requestInit, reconnectionOptions: RESUMING, fetch: (to, init = {}) => this.watch(to, init) })
    // The client calls this before its own handler.
    this.onmessage = (message) => {
      if (!('method' in message)) this.calls.delete(message.id)
    }
  }

  override async send(message: JSONRPCMessage): Promise<void> {
    if ('method' in message && message.method === 'notifications/cancelled')
      this.calls.delete(message.params?.requestId)
    if (!isJSONRPCRequest(message)) return super.send(message)
    const call: OpenCall = { id: message.id, failedResumes: 0 }
    this.calls.set(call.id, call)
    try {
      await super.send(message, { onresumptiontoken: (id) => (call.lastEventId = id) })
    } catch (error) {
      this.calls.delete(call.id)
      throw error
    }
  }

  private async watch(url: string | URL, init: RequestInit): Promise<Response> {
    if (init.method === 'GET') {
      const eventId = new Headers(init.headers).get('last-event-id')
      const resumed = [...this.calls.values()].find(({ lastEventId }) => lastEventId === eventId)
      return resumed ? this.resume(resumed, url, init) : this.listen(url, init)
    }
    const sent = typeof init.body === 'string' ? parseJson(init.body) : undefined
    const call = isJSONRPCRequest(sent) ? this.calls.get(sent.id) : undefined
    const response = await this.fetch(url, init)
    return call && response.ok ? this.answering(call, response) : withLimit(response, cutAt(MB))
  }

  /** The stream for the server's own messages. The SDK opens it again whenever it ends, unless it is told 405. */
  private async listen(url: string | URL, init: RequestInit): Promise<Response> {
    if (this.isFlooded) return new Response(null, { status: 405 })
    const response = await this.fetch(url, init)
    return withLimit(response, limitOf(response, true), (error) => {
      this.isFlooded ||= error instanceof TooLarge
      this.events.doubt()
    })
  }

  private async resume(call: OpenCall, url: string | URL, init: RequestInit): Promise<Response> {
    let status: number | undefined
    try {
      const response = await this.fetch(url, init)
      status = response.status
      if (!response.ok) return response
      Object.assign(call, { lastEventId: undefined, failedResumes: 0 })
      return this.answering(call, response)
    } finally {
      const hasFailed = status === undefined || status >= 400
      if (hasFailed && (++call.failedResumes >= RESUMING.maxRetries || status === 405)) this.fail(call)
    }
  }

  private answering(call: OpenCall, response: Response): Response {
    const ended = (error: unknown): void => {
      if (call.lastEventId === undefined || error instanceof TooLarge) this.fail(call, error)
    }
    // By then the SDK has parsed what came.
    return withLimit(response, limitOf(response, false), (error) => setImmediate(ended, error))
  }

  private fail({ id }: OpenCall, error?: unknown): void {
    if (!this.calls.has(id)) return
    this.events.doubt()
    this.onmessage?.(failureOf(id, whyEnded(error)))
  }
}
