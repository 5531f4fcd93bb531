// Our MCP client for one of the user's own MCP servers.

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport, StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import {
  type CallToolResult,
  CallToolResultSchema,
  ListToolsResultSchema,
  ResultSchema,
  type Tool as McpTool,
} from '@modelcontextprotocol/sdk/types.js'
import { messageOf } from '../../../runtime/contract/errors.ts'
import type { JsonObject } from '../../../runtime/contract/events.ts'
import type { ToolCall } from '../../../runtime/contract/provider.ts'
import { inMb } from '../../../runtime/contract/response-limits.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { deferred } from '../../../runtime/util/deferred.ts'
import { withTimeout } from '../../../runtime/util/in-time.ts'
import { VERSION } from '../../../runtime/util/version.ts'
import { TooLarge } from '../limited-body.ts'
import { networkCause } from '../network-error.ts'
import type { ServerAddress } from './address.ts'
import { ErrorAnswer, NotSent, SessionLost } from './failures.ts'
import { httpTransport } from './http.ts'
import { isServersError, MAX_MESSAGE_BYTES } from './messages.ts'
import { stdioTransport } from './stdio.ts'

const OUR_NAME = 'subagent-mcp'
const START_SECONDS = 30
const END_SESSION_MS = 1000
const CHECK_MS = 10_000
const MAX_PAGES = 100
/** The longest delay that a timer accepts. The turn's own time limits end a call that hangs. */
const NO_TIMEOUT = 2 ** 31 - 1

/** One run of a server's program, or one session with a server on HTTP. */
export class Connection {
  /** Set once the connection takes no more requests: the reason. */
  ended?: string
  /** At least one request has succeeded. */
  hasWorked = false
  private readonly client = new Client({ name: OUR_NAME, version: VERSION })
  private readonly transport: Transport
  private readonly ready: Promise<void>
  private readonly disconnected = deferred()
  /** Resolves once it has been closed. */
  readonly closed = this.disconnected.promise
  private isClosing = false
  private requests = 0
  private isInDoubt = false
  private isSessionLost = false
  private checking?: Promise<void>

  constructor(address: ServerAddress, context: Context) {
    if (address.type === 'stdio') this.transport = stdioTransport(address, context, (why) => (this.ended ??= why))
    else
      this.transport = httpTransport(address, context, {
        lost: (why) => void this.close(why),
        doubt: () => (this.isInDoubt = true),
      })
    this.ready = this.start().catch((error: unknown) => void this.close(causeOf(error)))
  }

  listTools(): Promise<McpTool[]> {
    return this.request(async () => {
      const tools: McpTool[] = []
      let cursor: string | undefined
      let chars = 0
      for (let page = 0; page < MAX_PAGES && this.client.getServerCapabilities()?.tools; page++) {
        // Not the SDK's `listTools`, which loses every tool if one output schema does not compile.
        const listed = await this.client.request({ method: 'tools/list', params: { cursor } }, ListToolsResultSchema, {
          timeout: START_SECONDS * 1000,
        })
        chars += JSON.stringify(listed).length
        if (chars > MAX_MESSAGE_BYTES) throw new TooLarge(`a list of tools of over ${inMb(MAX_MESSAGE_BYTES)}`)
        tools.push(...listed.tools)
        cursor = listed.nextCursor
        if (!cursor) break
      }
      return tools
    })
  }

  callTool(name: string, input: JsonObject, { signal, progress }: ToolCall): Promise<CallToolResult> {
    return this.request(() =>
      this.client.request({ method: 'tools/call', params: { name, arguments: input } }, CallToolResultSchema, {
        signal,
        timeout: NO_TIMEOUT,
        onprogress: ({ message = '' }) => progress?.(message),
      }),
    )
  }

  /** Never rejects. */
  close(why: string): Promise<void> {
    this.ended ??= why
    if (!this.isClosing) void this.disconnect().then(this.disconnected.resolve, () => this.disconnected.resolve())
    this.isClosing = true
    return this.closed
  }

  /** Closes it as soon as no request is under way: other children may still get their answers. */
  retire(): void {
    if (this.requests === 0) void this.close('it was replaced')
  }

  private async start(): Promise<void> {
    const connected = this.client.connect(this.transport).then(() => true)
    if (!(await withTimeout(START_SECONDS * 1000, connected)))
      throw new Error(`it did not answer in ${START_SECONDS} s`)
    // Through another copy of our own server, a child would act as the root, and escape its depth limit, sandbox and
    // tool filter.
    if (this.client.getServerVersion()?.name === OUR_NAME) {
      throw new Error(`it is ${OUR_NAME} itself, whose tools a child has already as far as its rights go`)
    }
  }

  private async disconnect(): Promise<void> {
    if (this.transport instanceof StreamableHTTPClientTransport) {
      await withTimeout(END_SESSION_MS, this.transport.terminateSession()).catch(() => {})
    }
    await this.transport.close()
  }

  private async request<Result>(send: () => Promise<Result>): Promise<Result> {
    await this.ready
    await (this.isInDoubt ? this.checkSession() : this.checking)
    if (this.ended !== undefined) throw new NotSent(this.ended)
    this.requests += 1
    try {
      const result = await send()
      this.hasWorked = true
      return result
    } catch (error) {
      if (mayMeanNoSession(error)) {
        await this.checkSession()
        if (this.isSessionLost) throw new SessionLost(this.ended)
      } else if (error instanceof TypeError) this.isInDoubt = true
      const tooLarge = TooLarge.in(error)
      if (tooLarge) throw new Error(`it sent ${tooLarge.message}, which is the limit`)
      const isAnswer = this.ended === undefined && (isServersError(error) || mayMeanNoSession(error))
      if (isAnswer) throw new ErrorAnswer(causeOf(error), { cause: error })
      throw new Error((this.isSessionLost ? undefined : this.ended) ?? causeOf(error), { cause: error })
    } finally {
      this.requests -= 1
      if (this.ended !== undefined) this.retire()
    }
  }

  /** A status does not say whether it is about the call or the session. A request that is known to be good does. */
  private checkSession(): Promise<void> {
    this.isInDoubt = false
    const check = async (): Promise<void> => {
      try {
        await this.client.request({ method: 'tools/list' }, ResultSchema, { timeout: CHECK_MS })
      } catch (error) {
        if (!mayMeanNoSession(error) || this.ended !== undefined) return
        this.isSessionLost = true
        this.ended = `it has ended the session (${causeOf(error)})`
      }
    }
    return (this.checking ??= check().finally(() => (this.checking = undefined)))
  }
}

/** After a restart a server answers an old session with 404, as the protocol says, or with 400 or 410, as some do. */
function mayMeanNoSession(error: unknown): boolean {
  const status = error instanceof StreamableHTTPError ? error.code : /\(HTTP (\d+)\)/.exec(messageOf(error))?.[1]
  return [400, 404, 410].includes(Number(status))
}

function causeOf(error: unknown): string {
  return error instanceof StreamableHTTPError ? `HTTP ${error.code}: ${error.message}` : networkCause(error)
}
