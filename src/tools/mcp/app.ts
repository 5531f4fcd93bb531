// The MCP Apps extension: which clients get a view in the conversation, and the tools and the resource that carry it.
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type JSONRPCMessage,
  type Tool as McpTool,
  ProtocolError,
  ProtocolErrorCode,
  type Server,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import { APP_TOOL, SHOW_AGENTS } from '../../runtime/contract/app-tools.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { isRecord } from '../../runtime/util/is-record.ts'

const EXTENSION = 'io.modelcontextprotocol/ui'
const MIME_TYPE = 'text/html;profile=mcp-app'

export interface App {
  /** Cannot be guessed, and is only in the tools' metadata, which no model is shown. */
  uri(): string
  /** Undefined for any other address. */
  page(uri: string): Promise<string | undefined>
  /** Undefined for a caller that is not the page. */
  answer(input: JsonObject): Promise<string | undefined>
}

export function declaresApps(message: JSONRPCMessage): boolean {
  if (!('method' in message) || !message.params) return false
  const { method, params } = message
  const capabilities = method === 'initialize' ? params.capabilities : params._meta?.[CLIENT_CAPABILITIES_META_KEY]
  const declared = isRecord(capabilities) && isRecord(capabilities.extensions) && capabilities.extensions[EXTENSION]
  if (!declared) return false
  return (
    z
      .object({ mimeTypes: z.array(z.string()) })
      .safeParse(declared)
      .data?.mimeTypes.includes(MIME_TYPE) ?? false
  )
}

/** For a tool whose calls show the view. Early hosts read the flat key. */
export function viewMeta(app: App, more: JsonObject = {}): JsonObject {
  return { ui: { resourceUri: app.uri(), ...more }, 'ui/resourceUri': app.uri() }
}

export function appTools(app: App): McpTool[] {
  return [
    {
      name: SHOW_AGENTS,
      title: 'Show the subagents',
      description:
        'Show the user a live view of the agents, where they can read, stop, answer, approve and land them, and check the setup. Starting an agent shows it too. You do not see it: use list_agents and read_agent.',
      inputSchema: { type: 'object', properties: {} },
      annotations: { readOnlyHint: true, openWorldHint: false },
      _meta: viewMeta(app, { entrypoints: [{ type: 'global' }, { type: 'thread' }] }),
    },
    {
      name: APP_TOOL,
      title: 'The view of the subagents',
      description: "Carries the user's own actions in the view of the agents. It refuses a model's call.",
      inputSchema: {
        type: 'object',
        properties: {
          key: { type: 'string' },
          view: { type: 'string' },
          route: { type: 'string' },
          input: { type: 'object' },
        },
      },
      _meta: { ui: { visibility: ['app'] } },
    },
  ]
}

/** These go round the dispatcher, so they carry no notice, show no form and count as no work of the conversation. */
export async function callAppTool(app: App, name: string, input: JsonObject): Promise<CallToolResult> {
  if (name === SHOW_AGENTS) return { content: [{ type: 'text', text: 'The user is shown the view of the agents.' }] }
  // As text, since Claude Desktop has withheld structured content from views.
  const text = await app.answer(input)
  if (text !== undefined) return { content: [{ type: 'text', text }] }
  const refusal = `UNAUTHORIZED: Only the user acts through ${APP_TOOL}, in a current view. Nothing was done. ${SHOW_AGENTS} opens one.`
  return { content: [{ type: 'text', text: refusal }], isError: true }
}

export function serveAppPage(server: Server, app: App): void {
  // The page holds its key, and some hosts let their model read whatever is listed.
  server.setRequestHandler('resources/list', () => ({ resources: [] }))
  server.setRequestHandler('resources/templates/list', () => ({ resourceTemplates: [] }))
  server.setRequestHandler('resources/read', async ({ params: { uri } }) => {
    const text = await app.page(uri)
    if (text === undefined)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no such view. ${SHOW_AGENTS} opens a new one.`)
    const ui = { prefersBorder: true, availableDisplayModes: ['inline', 'fullscreen'] }
    return { contents: [{ uri, mimeType: MIME_TYPE, text, _meta: { ui } }] }
  })
}
