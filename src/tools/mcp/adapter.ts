// Turns our tools into a server of the MCP SDK, for clients of revision 2026-07-28 and of the older ones.
import { setTimeout } from 'node:timers/promises'
import {
  CLIENT_INFO_META_KEY,
  type CallToolResult,
  type InputRequiredResult,
  isInputRequiredResult,
  type JSONRPCMessage,
  type Tool as McpTool,
  ProtocolError,
  ProtocolErrorCode,
  type RequestId,
  Server,
  type ServerCapabilities,
  type ServerContext,
  type Transport,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { ORIGIN_ARGUMENT, withDigest } from '../../runtime/contract/origin.ts'
import type { Tool, ToolCall, ToolResult } from '../../runtime/contract/provider.ts'
import { toolCalled } from '../../runtime/contract/tool-spellings.ts'
import { objectIn } from '../../runtime/util/coerce.ts'
import { VERSION } from '../../runtime/util/version.ts'
import type { HostCall } from '../form.ts'
import { type App, appTools, callAppTool, declaresApps, serveAppPage, viewMeta } from './app.ts'
import type { CallOutcome, HostForms } from './forms.ts'

export type ServedTool = Tool & { title?: string; outputSchema?: JsonObject; showsView?: boolean }

export interface ToolSet {
  tools(): ServedTool[]
  /** Looks up what `tools` needs and cannot wait for. Never rejects. */
  refresh?(): Promise<void>
  instructions?: string
  /** Only a host has a person to show them to. */
  forms?: HostForms
  /** Only for a client that declares MCP Apps. */
  app?: App
  /** The client has finished its handshake, or with `context` is listing the tools. */
  onReady?(server: Server, context?: ServerContext): void
  /** The list of tools has been sent, so the client no longer waits for the server's start. */
  onListed?(): void
  /** May ask the client something in place of a result. The tool does not run, and the client repeats the call. */
  beforeCall?(server: Server, context: ServerContext): Promise<InputRequiredResult | undefined>
}

/** Codex waits only about a second for its list. What takes longer is announced as a change. */
const REFRESH_MS = 400
const REFRESH_EVERY_MS = 2000

const PROTOCOL_META = /^(progressToken$|io\.modelcontextprotocol\/)/

const clientEnvelope = z.object({ [CLIENT_INFO_META_KEY]: z.object({ name: z.string() }) })

function describe(
  { name, title, description, inputSchema, outputSchema, readOnly, showsView }: ServedTool,
  app?: App,
): McpTool {
  return {
    name,
    title,
    description,
    inputSchema: { ...inputSchema, type: 'object' },
    ...(outputSchema && { outputSchema: { ...outputSchema, type: 'object' } }),
    annotations: { readOnlyHint: readOnly, ...(readOnly && { openWorldHint: false }) },
    // Claude Code otherwise shows its model the names alone.
    _meta: { 'anthropic/alwaysLoad': true, ...(app && showsView && viewMeta(app)) },
  }
}

/** The SDK refuses arguments that are null or JSON in a string, before any handler sees them. */
function decodeArguments(message: JSONRPCMessage): void {
  if (!('method' in message) || message.method !== 'tools/call' || !message.params) return
  const { params } = message
  params.arguments = objectIn(params.arguments ?? {}) ?? params.arguments
}

/** Returns a function that calls `onChange` whenever it is given other tools than the last time. */
export function changeDetector(onChange: () => void): (tools: ServedTool[]) => void {
  let last: string | undefined
  return (tools) => {
    const signature = tools.map(({ name, description }) => name + description).join()
    if (last !== undefined && last !== signature) onChange()
    last = signature
  }
}

/** Serves one connection or, on HTTP with revision 2026-07-28, one request. */
export class ToolServer extends Server {
  /** Results that want to know whether they reached the client. */
  private readonly unsent = new Map<RequestId | undefined, ToolResult>()
  /** Set by the client's first message that declares MCP Apps. */
  private app?: App

  constructor(private readonly toolSet: ToolSet) {
    super(
      { name: 'subagent-mcp', version: VERSION },
      { capabilities: { tools: { listChanged: true } }, instructions: toolSet.instructions },
    )
    let announceChange: ((tools: ServedTool[]) => void) | undefined
    let nextRefresh = 0

    const refresh = async (): Promise<void> => {
      await toolSet.refresh?.()
      announceChange?.(toolSet.tools())
    }

    // The first call may have learnt the workspace from the host, and files change.
    const refreshAfterCall = (): void => {
      if (!announceChange || performance.now() < nextRefresh) return
      nextRefresh = performance.now() + REFRESH_EVERY_MS
      setImmediate(() => void refresh())
    }

    this.oninitialized = () => toolSet.onReady?.(this)

    this.setRequestHandler('tools/list', async (_, context) => {
      toolSet.onReady?.(this, context)
      announceChange = undefined
      await Promise.race([refresh(), setTimeout(REFRESH_MS, undefined, { ref: false })])
      const tools = toolSet.tools()
      // What the client has now listed is what later calls compare with.
      announceChange = changeDetector(() => void this.sendToolListChanged().catch(() => {}))
      announceChange(tools)
      setImmediate(() => toolSet.onListed?.())
      return { tools: [...tools.map((tool) => describe(tool, this.app)), ...this.appToolsBeside(tools)] }
    })

    this.setRequestHandler('tools/call', async ({ params }, context) => {
      const { [ORIGIN_ARGUMENT]: added, ...input } = params.arguments ?? {}
      const call = this.callOf(context, input, objectIn(added))
      const resumed = toolSet.forms?.resume(context, call)
      if (resumed) return this.replyOf(await resumed, context)

      const tools = toolSet.tools()
      announceChange?.(tools)
      if (this.app && this.appToolsBeside(tools).some(({ name }) => name === params.name))
        return (await toolSet.beforeCall?.(this, context)) ?? callAppTool(this.app, params.name, input)
      const called = toolCalled(
        params.name,
        tools.map(({ name }) => name),
      )
      const tool = tools.find(({ name }) => name === called)
      if (!tool)
        throw new ProtocolError(
          ProtocolErrorCode.InvalidParams,
          `There is no tool "${params.name}". Use one of: ${tools.map(({ name }) => name).join(', ')}.`,
        )
      const question = await toolSet.beforeCall?.(this, context)
      if (question) return question

      const run = (given: ToolCall): Promise<ToolResult> => tool.call(input, given).finally(refreshAfterCall)
      return this.replyOf(await (toolSet.forms?.begin(this, context, call, run) ?? run(call)), context)
    })
  }

  /** The SDK does not say whether a reply was written, so this watches the transport. */
  override async connect(transport: Transport): Promise<void> {
    const send = transport.send.bind(transport)
    transport.send = async (message, options) => {
      const result = 'method' in message ? undefined : this.takeUnsent(message.id)
      try {
        await send(message, options)
      } catch (error) {
        result?.sent?.(false)
        throw error
      }
      result?.sent?.('result' in message)
    }
    // The SDK calls a listener that is there already before its own.
    const { onmessage } = transport
    transport.onmessage = (message, extra) => {
      decodeArguments(message)
      this.offerApp(message)
      onmessage?.(message, extra)
    }
    await super.connect(transport)
  }

  override getCapabilities(): ServerCapabilities {
    return { ...super.getCapabilities(), ...(this.app && { resources: {} }) }
  }

  /** The SDK fixes the capabilities before any client is known. Ours follow from its first message. */
  protected override assertRequestHandlerCapability(method: string): void {
    if (!this.app) super.assertRequestHandlerCapability(method)
  }

  private offerApp(message: JSONRPCMessage): void {
    if (this.app || !this.toolSet.app || !declaresApps(message)) return
    this.app = this.toolSet.app
    serveAppPage(this, this.app)
  }

  /** A named agent keeps its tool's name. */
  private appToolsBeside(tools: ServedTool[]): McpTool[] {
    return this.app ? appTools(this.app).filter(({ name }) => !tools.some((tool) => tool.name === name)) : []
  }

  private callOf({ mcpReq, http }: ServerContext, input: JsonObject, added: JsonObject | undefined): HostCall {
    // Revision 2026-07-28 names the client in each request, and the older ones once, in the handshake.
    const client = clientEnvelope.safeParse(mcpReq.envelope).data?.[CLIENT_INFO_META_KEY] ?? this.getClientVersion()
    const meta = Object.fromEntries(Object.entries(mcpReq._meta ?? {}).filter(([key]) => !PROTOCOL_META.test(key)))
    const origin = withDigest({ client: client?.name, meta, added, isOverHttp: http && true }, input)
    const call = { signal: mcpReq.signal, client: client?.name, origin, hasView: this.app !== undefined }
    const progressToken = mcpReq._meta?.progressToken
    if (progressToken === undefined) return call
    let count = 0
    const progress = (message: string): void =>
      void mcpReq
        .notify({ method: 'notifications/progress', params: { progressToken, progress: ++count, message } })
        .catch(() => {})
    return { ...call, progress }
  }

  private replyOf(outcome: CallOutcome, context: ServerContext): CallToolResult | InputRequiredResult {
    if (isInputRequiredResult(outcome)) return outcome
    this.trackDelivery(outcome, context)
    return {
      content: [{ type: 'text', text: outcome.text }],
      structuredContent: outcome.structured,
      isError: outcome.isError || undefined,
    }
  }

  private trackDelivery(result: ToolResult, { mcpReq: { id, signal }, http }: ServerContext): void {
    if (!result.sent) return
    // The SDK sends no reply to a cancelled call, and reports success for a reply to a closed HTTP connection.
    if (signal.aborted || http?.req?.signal.aborted) return result.sent(false)
    this.unsent.set(id, result)
    signal.addEventListener('abort', () => this.takeUnsent(id)?.sent?.(false))
  }

  private takeUnsent(id: RequestId | undefined): ToolResult | undefined {
    const result = this.unsent.get(id)
    this.unsent.delete(id)
    return result
  }
}
