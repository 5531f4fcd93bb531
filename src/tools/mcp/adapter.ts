import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import {
  CallToolRequestSchema,
  ErrorCode,
  ListToolsRequestSchema,
  McpError,
  type RequestId,
  type Tool as McpTool,
} from '@modelcontextprotocol/sdk/types.js'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Tool, ToolResult } from '../../runtime/contract/provider.ts'
import { VERSION } from '../../runtime/util/version.ts'

export type ServedTool = Tool & { title?: string; outputSchema?: JsonObject }

function describe({ name, title, description, inputSchema, outputSchema, readOnly }: ServedTool): McpTool {
  return {
    name,
    title,
    description,
    inputSchema: { ...inputSchema, type: 'object' },
    ...(outputSchema && { outputSchema: { ...outputSchema, type: 'object' } }),
    annotations: { readOnlyHint: readOnly, ...(readOnly && { openWorldHint: false }) },
    // Claude Code otherwise shows its model the names alone.
    _meta: { 'anthropic/alwaysLoad': true },
  }
}

/** Serves tools over any MCP transport. */
export async function serveTools(
  transport: Transport,
  { tools, instructions }: { tools: () => ServedTool[]; instructions?: string },
): Promise<Server> {
  const server = new Server(
    { name: 'subagent-mcp', version: VERSION },
    { capabilities: { tools: { listChanged: true } }, instructions },
  )
  const unsent = new Map<RequestId | undefined, ToolResult>()
  let listed: string | undefined
  const signatureOf = (all: ServedTool[]): string => all.map(({ name, description }) => name + description).join()

  server.setRequestHandler(ListToolsRequestSchema, () => {
    const all = tools()
    listed = signatureOf(all)
    return { tools: all.map(describe) }
  })

  server.setRequestHandler(CallToolRequestSchema, async ({ params }, extra) => {
    const all = tools()
    if (listed !== undefined && listed !== signatureOf(all)) {
      listed = undefined
      server.sendToolListChanged().catch(() => {})
    }
    const tool = all.find(({ name }) => name === params.name)
    if (!tool)
      throw new McpError(
        ErrorCode.InvalidParams,
        `There is no tool "${params.name}". Use one of: ${all.map(({ name }) => name).join(', ')}.`,
      )

    const progressToken = params._meta?.progressToken
    let count = 0
    const progress = (message: string): void => {
      if (progressToken === undefined) return
      extra
        .sendNotification({ method: 'notifications/progress', params: { progressToken, progress: ++count, message } })
        .catch(() => {})
    }
    const result = await tool.call(params.arguments, {
      signal: extra.signal,
      progress: progressToken === undefined ? undefined : progress,
    })
    // The SDK sends no reply to a cancelled request.
    if (extra.signal.aborted) result.sent?.(false)
    else if (result.sent) unsent.set(extra.requestId, result)
    return {
      content: [{ type: 'text', text: result.text }],
      structuredContent: result.structured,
      isError: result.isError || undefined,
    }
  })

  const send = transport.send.bind(transport)
  transport.send = async (message, options) => {
    const id = 'method' in message ? undefined : message.id
    const result = unsent.get(id)
    unsent.delete(id)
    try {
      await send(message, options)
    } catch (error) {
      result?.sent?.(false)
      throw error
    }
    result?.sent?.('result' in message)
  }
  await server.connect(transport)
  return server
}
