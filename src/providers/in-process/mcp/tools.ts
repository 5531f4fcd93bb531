// Turns the tools of the user's MCP servers into a child's tools, within its filter and its sandbox.

import type { CallToolResult, Tool as McpTool } from '@modelcontextprotocol/sdk/types.js'
import { readArgumentsStrictly } from '../../../runtime/contract/call-arguments.ts'
import { redact } from '../../../runtime/contract/diagnostic.ts'
import { messageOf } from '../../../runtime/contract/errors.ts'
import type { Launch, Tool, Turn } from '../../../runtime/contract/provider.ts'
import { allowsTool, namesTool, type ToolFilter } from '../../../runtime/contract/tool-filter.ts'
import { untilAborted } from '../../../runtime/util/in-time.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { clip } from '../../../runtime/util/clip.ts'
import { withArrayItems } from '../models/wire/array-items.ts'
import { Mistake } from '../workspace/mistake.ts'
import type { Connection } from './connection.ts'
import { ErrorAnswer, NotSent, SessionLost } from './failures.ts'
import type { Lease, ServerPool } from './pool.ts'
import { contentOf } from './result.ts'
import { type BrokenServer, offersTool, type Server, serversOf, toolName } from './servers.ts'

/** OpenAI takes 128 tools in a request, ours included. */
const MAX_TOOLS = 100
const DESCRIPTION_CHARS = 2000
const CAUSE_CHARS = 600
/** Shorter values are taken for flags rather than keys, and are not redacted. */
const SHORTEST_SECRET = 8

export interface ServerTools {
  tools: Tool[]
  /** The names of the tools that were left out because the child is read-only. */
  withheld: string[]
}

/** The user's other MCP servers, as one child may use them. */
export class ChildServers {
  private readonly leases: { server: Server; lease: Lease }[]
  private readonly broken: BrokenServer[]

  constructor(
    pool: ServerPool,
    private readonly launch: Launch,
  ) {
    const { context, descriptor } = launch
    const servers = serversOf(context).filter((server) =>
      filterMayAllowAny(descriptor.toolFilter, [server.prefix, `mcp__${server.name}`]),
    )
    this.broken = servers.filter((server) => 'problem' in server)
    this.leases = servers.flatMap((server) =>
      'problem' in server ? [] : { server, lease: pool.lease(server, context) },
    )
  }

  /** Call this once per turn: a tool list that changed within a turn would lose the prompt cache. */
  async list(turn: Turn): Promise<ServerTools> {
    for (const { name, problem } of this.broken) this.noteAbsent(name, problem, turn)
    const listed = await Promise.all(this.leases.map(({ server, lease }) => this.listOne(server, lease, turn)))
    const all = listed.flat()
    const isAllowed = (tool: Tool): boolean => tool.readOnly || this.launch.sandbox !== 'read-only'
    const tools = all.filter(isAllowed)
    if (tools.length > MAX_TOOLS) {
      const text = `It was given only the first ${MAX_TOOLS} of the ${tools.length} tools of mcpServers. Choose among them with tools or deny_tools.`
      turn.record({ type: 'note', text })
    }
    return { tools: tools.slice(0, MAX_TOOLS), withheld: all.flatMap((tool) => (isAllowed(tool) ? [] : [tool.name])) }
  }

  release(): void {
    for (const { lease } of this.leases.splice(0)) lease.release()
  }

  private async listOne(server: Server, lease: Lease, turn: Turn): Promise<Tool[]> {
    const { descriptor } = this.launch
    try {
      const listed = await abortable(turn.signal, () => listWithReconnect(server, lease))
      const byName = new Map(listed.map((tool) => [tool.name, tool]))
      const siblings = [...byName.keys()]
      return [...byName.values()].flatMap((tool) => {
        const name = toolName(server, tool.name, siblings)
        const spellings = [name, `${server.prefix}__${tool.name}`, `mcp__${server.name}__${tool.name}`]
        const usable = tool.execution?.taskSupport !== 'required' && filterAllows(descriptor.toolFilter, spellings)
        return usable && offersTool(server, tool.name) ? [this.bind({ server, lease }, tool, name)] : []
      })
    } catch (error) {
      if (!turn.signal.aborted) this.noteAbsent(server.name, causeOf(error, server), turn)
      return []
    }
  }

  private noteAbsent(name: string, cause: string, turn: Turn): void {
    const fix = `Correct or remove mcpServers.${name} in ${this.launch.context.settingsFile}.`
    turn.record({ type: 'note', text: `It worked without the MCP server "${name}": ${cause}. ${fix}` })
  }

  private bind({ server, lease }: { server: Server; lease: Lease }, tool: McpTool, name: string): Tool {
    const { resultChars } = this.launch.context.settings.limits
    return {
      name,
      description: ellipsize(tool.description || tool.title || tool.name, DESCRIPTION_CHARS),
      inputSchema: withArrayItems(tool.inputSchema),
      readOnly: tool.annotations?.readOnlyHint === true,
      async call(input, { signal: turnSignal, progress }) {
        const { value, problem } = readArgumentsStrictly({ name, inputSchema: tool.inputSchema }, input)
        if (problem !== undefined) return { text: problem, isError: true }
        const { timeoutSeconds } = server
        const limit = timeoutSeconds === undefined ? [] : [AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000))]
        try {
          const result = await abortable(AbortSignal.any([turnSignal, ...limit]), (signal) =>
            callWithReconnect(lease, tool, (connection) => connection.callTool(tool.name, value, { signal, progress })),
          )
          const { text, files } = contentOf(result, name)
          return {
            text: text.length > resultChars ? clip(text, resultChars) : text,
            isError: result.isError,
            ...(files.length > 0 && { files }),
          }
        } catch (error) {
          const cause = limit[0]?.aborted
            ? `it did not answer within its server's timeout of ${timeoutSeconds} s`
            : causeOf(error, server)
          if (error instanceof NotSent) throw new Error(`${cause}. The call was not sent.`)
          if (error instanceof SessionLost)
            throw new Error(
              `${cause}. The call was refused, and the next one gets a new session. Check before you repeat it.`,
            )
          const Failure = error instanceof ErrorAnswer ? Mistake : Error
          throw new Failure(`${cause}. It may have taken effect, so check before you repeat it.`)
        }
      },
    }
  }
}

/** Tries once more on a new connection if the one that sat idle is dead, or its protocol was a wrong guess. */
async function listWithReconnect({ address }: Server, lease: Lease): Promise<McpTool[]> {
  const connection = await lease.connection()
  const mayRetry = connection.hasWorked || (address.type !== 'stdio' && address.isGuessed)
  return connection.listTools().catch(async (error: unknown) => {
    if (!mayRetry || connection.ended === undefined) throw error
    return (await lease.connection()).listTools()
  })
}

/** Tries once more on a new connection, but never a call that was sent and can change something. */
async function callWithReconnect(
  lease: Lease,
  { annotations }: McpTool,
  call: (connection: Connection) => Promise<CallToolResult>,
): Promise<CallToolResult> {
  const connection = await lease.connection()
  return call(connection).catch(async (error: unknown) => {
    const isSafe = error instanceof NotSent || (error instanceof SessionLost && annotations?.readOnlyHint === true)
    if (!isSafe || !connection.hasWorked) throw error
    return call(await lease.connection())
  })
}

/** `work` gets a signal of its own, because the SDK never removes its listeners from one. */
function abortable<Result>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  signal.throwIfAborted()
  const own = new AbortController()
  return untilAborted(work(own.signal), signal).finally(() => signal.aborted && own.abort(signal.reason))
}

/** A filter may spell a name as we offer it or as the user's host does. Denying either spelling denies the tool. */
function filterAllows(filter: ToolFilter | undefined, spellings: string[]): boolean {
  const { allow, deny } = filter ?? {}
  return spellings.some((name) => allowsTool({ allow }, name)) && spellings.every((name) => allowsTool({ deny }, name))
}

/** Whether the filter could allow any tool of the server with these prefixes. If not, the server need not start. */
function filterMayAllowAny(filter: ToolFilter | undefined, prefixes: string[]): boolean {
  const named = filter?.allow?.filter((entry) => prefixes.some((prefix) => namesTool(prefix, entry))) ?? []
  return filterAllows(filter, prefixes) || named.some((entry) => filterAllows(filter, [entry, ...prefixes]))
}

/** The error's message on one short line, with the server's secrets redacted. */
export function causeOf(error: unknown, { secrets }: Server): string {
  const longEnough = secrets.filter((secret) => secret.length >= SHORTEST_SECRET)
  return clip(oneLine(redact(messageOf(error), longEnough)), CAUSE_CHARS).replace(/\.$/, '')
}
