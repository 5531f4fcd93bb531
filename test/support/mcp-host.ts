import { fileURLToPath } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import type { RequestOptions } from '@modelcontextprotocol/sdk/shared/protocol.js'
import type { Notice, Row, Settlement, Status } from '../../src/index.ts'
import { WINDOWS, WINE } from './system.ts'

export const SERVER = fileURLToPath(new URL('../../dist/server.js', import.meta.url))

/** A tool result, with its structured form spread out. */
export interface Reply {
  isError: boolean
  /** The text form. `read_agent`'s own `text` is in `structured`. */
  text: string
  structured: Record<string, unknown>
  agent_id: string
  message_id: string
  status: Status
  result: Settlement
  notices: Notice[]
  more_notices?: number
  agents: Row[]
  running: string[]
  timed_out: boolean
  next_cursor?: string
}

export function replyOf(result: Record<string, unknown>) {
  const [{ text }] = result.content as [{ text: string }]
  const structured = result.structuredContent as object | undefined
  return { ...structured, structured, text, isError: result.isError === true } as Reply
}

/** Under Wine each program is slow to start, and a landing starts dozens. */
const PATIENCE = WINE ? { timeout: 300_000 } : {}

/** Calls tools as a host would. */
export function callerOf(client: Client) {
  return async (name: string, args: object = {}, options?: RequestOptions) =>
    replyOf(await client.callTool({ name, arguments: { ...args } }, undefined, { ...PATIENCE, ...options }))
}

/** On Windows the SDK adds this process's `PATH`, which Node would then prefer to the test's `Path`. */
class Transport extends StdioClientTransport {
  override start() {
    if (!WINDOWS) return super.start()
    const path = process.env.Path
    delete process.env.Path
    const started = super.start()
    process.env.Path = path
    return started
  }
}

/** The built server under the SDK's client. It gets no environment but `env`. */
export async function startServer(options: {
  env: Record<string, string>
  cwd: string
  client?: Client
  entry?: string
  /** A command that runs the rest of its arguments, such as `prlimit`. */
  via?: string[]
}) {
  const { env, cwd, entry = SERVER, client = new Client({ name: 'test-host', version: '1' }) } = options
  const [command, ...args] = [...(options.via ?? []), process.execPath, entry]
  const transport = new Transport({ command, args, env, cwd })
  await client.connect(transport)
  // The client checks results against the output schemas that it has listed.
  const { tools } = await client.listTools()
  return { client, tools, pid: transport.pid as number, call: callerOf(client), close: () => client.close() }
}

export type McpHost = Awaited<ReturnType<typeof startServer>>
