// Our MCP client for one of the user's own MCP servers.

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js'
import { StreamableHTTPClientTransport, StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import {
  type CallToolResult,
  CallToolResultSchema,
  ListToolsResultSchema,
  type Tool as McpTool,
} from '@modelcontextprotocol/sdk/types.js'
import { messageOf } from '../../../runtime/contract/errors.ts'
import type { JsonObject } from '../../../runtime/contract/events.ts'
import type { ToolCall } from '../../../runtime/contract/provider.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { VERSION } from '../../../runtime/util/version.ts'
import { withTimeout } from '../../timing.ts'
import { fetchFor } from '../network.ts'
import { networkCause } from '../network-error.ts'
import type { ServerAddress } from './address.ts'
import { stdioTransport } from './stdio.ts'

const OUR_NAME = 'subagent-mcp'
const START_SECONDS = 30
const END_SESSION_MS = 1000
const MAX_PAGES = 100
/** The longest delay that a timer accepts. The turn's own time limits end a call that hangs. */
const NO_TIMEOUT = 2 ** 31 - 1

/** One run of a server's program, or one session with a server on HTTP. */
export class Connection {
  /** Set once the connection can no longer be used: the reason. */
  ended?: string
  /** At least one request has succeeded. */
  hasWorked = false
  private readonly client = new Client({ name: OUR_NAME, version: VERSION })
  private readonly transport: Transport
  private readonly ready: Promise<void>
  private closed?: Promise<void>

  constructor(address: ServerAddress, context: Context) {
    if (address.type === 'stdio') this.transport = stdioTransport(address, context, (why) => (this.ended ??= why))
    else {
      const RemoteTransport = address.type === 'sse' ? SSEClientTransport : StreamableHTTPClientTransport
      this.transport = new RemoteTransport(new URL(address.url), {
        requestInit: { headers: address.headers },
        fetch: fetchFor(context.env),
      })
    }
    this.ready = this.start().catch((error: unknown) => void this.close(causeOf(error)))
  }

  listTools(): Promise<McpTool[]> {
    return this.request(async () => {
      const tools: McpTool[] = []
      let cursor: string | undefined
      for (let page = 0; page < MAX_PAGES && this.client.getServerCapabilities()?.tools; page++) {
        // Not the SDK's `listTools`, which loses every tool if one output schema does not compile.
        const listed = await this.client.request({ method: 'tools/list', params: { cursor } }, ListToolsResultSchema, {
          timeout: START_SECONDS * 1000,
        })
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
    return (this.closed ??= this.disconnect().catch(() => {}))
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
    if (this.ended !== undefined) throw new Error(this.ended)
    try {
      const result = await send()
      this.hasWorked = true
      return result
    } catch (error) {
      if (isSessionLost(error)) void this.close(causeOf(error))
      throw new Error(this.ended ?? causeOf(error))
    }
  }
}

/** After a restart a server answers an old session with 404, as the protocol says, or with 400, as many do. */
function isSessionLost(error: unknown): boolean {
  return error instanceof StreamableHTTPError
    ? error.code === 400 || error.code === 404
    : /\(HTTP 40[04]\)/.test(messageOf(error))
}

function causeOf(error: unknown): string {
  return error instanceof StreamableHTTPError ? `HTTP ${error.code}: ${error.message}` : networkCause(error)
}
