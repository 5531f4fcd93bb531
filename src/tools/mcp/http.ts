// MCP over Streamable HTTP: checks the token, then routes each request by its revision of MCP.
import { randomUUID } from 'node:crypto'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { NodeStreamableHTTPServerTransport, toNodeHandler, toWebRequest } from '@modelcontextprotocol/node'
import {
  createMcpHandler,
  isInitializeRequest,
  isLegacyRequest,
  type McpHttpHandler,
} from '@modelcontextprotocol/server'
import { changeDetector, type ServedTool, ToolServer, type ToolSet } from './adapter.ts'
import { readBody } from './body.ts'
import { digestOf, type HttpOptions, listen, refuse, tokenOf } from './listener.ts'

const PATH = '/mcp'
/** Few clients end their sessions, so the least recently used one makes room. */
const MAX_SESSIONS = 256
/** Without a session, a silent call's response headers leave only with the first keep-alive. */
const KEEP_ALIVE_MS = 2000

export interface HttpListener {
  url: string
  /** Serves tools to clients that send `token`. Returns the function that revokes it and ends their calls. */
  admit(token: string, createTools: () => ToolSet): () => Promise<void>
  close(): Promise<void>
}

export async function listenHttp(options: HttpOptions = {}): Promise<HttpListener> {
  const endpoints = new Map<string, Endpoint>()

  const listener = await listen(options, async (request, response) => {
    if (request.url?.split('?')[0] !== PATH) return refuse(response, 404, `Nothing is here. MCP is at ${PATH}.`)
    const endpoint = endpoints.get(digestOf(tokenOf(request)))
    if (!endpoint)
      return refuse(response, 401, 'The token is missing, wrong or revoked. Send "Authorization: Bearer TOKEN".')
    await endpoint.handle(request, response)
  })

  async function revoke(digest: string): Promise<void> {
    const endpoint = endpoints.get(digest)
    endpoints.delete(digest)
    await endpoint?.close()
  }

  return {
    url: `${listener.origin}${PATH}`,
    admit(token, createTools) {
      endpoints.set(digestOf(token), new Endpoint(createTools))
      return () => revoke(digestOf(token))
    },
    async close() {
      await Promise.all([...endpoints.keys()].map(revoke))
      await listener.close()
    },
  }
}

/**
 * Serves the holder of one token. Clients of the older revisions get sessions. Without one, the SDK would forget which
 * host a client is, and a cancellation would find no call. Replies are streams, so that a long call is kept alive.
 */
class Endpoint {
  private readonly sessions = new Map<string, NodeStreamableHTTPServerTransport>()
  private readonly sessionless: McpHttpHandler

  constructor(private readonly createTools: () => ToolSet) {
    this.sessionless = sessionlessHandler(createTools())
  }

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    // The request's stream can be read only once, so every route is given its parsed body.
    const read = request.method === 'POST' ? await readBody(request, response) : { json: undefined }
    if (!read) return
    const body = read.json
    const id = request.headers['mcp-session-id']
    if (typeof id === 'string') return this.handleInSession(id, request, response, body)
    if (request.method !== 'POST') return this.newSession().handleRequest(request, response)

    // The SDK would write the body out again for each web request, so those carry null in its place.
    const webRequest = await toWebRequest(request, null)
    // Only the older revisions have a handshake. A client that falls back to it may still send its newer header.
    const isOlder = body === undefined || isInitializeRequest(body) || (await isLegacyRequest(webRequest, body))
    if (isOlder) return this.newSession().handleRequest(request, response, body)
    const fetch = (web: Request): Promise<Response> => this.sessionless.fetch(web, { parsedBody: body })
    await toNodeHandler({ fetch })(request, response, null)
  }

  async close(): Promise<void> {
    await Promise.all([this.sessionless, ...this.sessions.values()].map((each) => each.close()))
  }

  private async handleInSession(
    id: string,
    request: IncomingMessage,
    response: ServerResponse,
    body: unknown,
  ): Promise<void> {
    const session = this.sessions.get(id)
    if (!session) return refuse(response, 404, 'That session has ended. Initialize a new one.')
    // A map keeps the order of insertion, so this marks it as the most recently used.
    this.sessions.delete(id)
    this.sessions.set(id, session)
    await session.handleRequest(request, response, body)
  }

  private newSession(): NodeStreamableHTTPServerTransport {
    const session: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: async (id) => {
        this.sessions.set(id, session)
        if (this.sessions.size > MAX_SESSIONS) await this.sessions.values().next().value?.close()
        await new ToolServer(this.createTools()).connect(session)
      },
    })
    session.onclose = () => void this.sessions.delete(session.sessionId ?? '')
    return session
  }
}

/** Revision 2026-07-28 has no sessions. Its requests share one tool set, so that a notice goes to only one result. */
function sessionlessHandler(toolSet: ToolSet): McpHttpHandler {
  // Each server lives for one request, so none of them can see that the tools have changed.
  const announceChange = changeDetector(() => handler.notify.toolsChanged())
  const tools = (): ServedTool[] => {
    const current = toolSet.tools()
    announceChange(current)
    return current
  }
  const handler = createMcpHandler(() => new ToolServer({ ...toolSet, tools }), {
    keepAliveMs: KEEP_ALIVE_MS,
    legacy: 'reject',
    responseMode: 'sse',
  })
  return handler
}
