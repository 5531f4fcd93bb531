// Clients of both revisions of MCP, on both transports, behind one interface.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Client, type ClientOptions, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport as OldHttpTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { onTestFinished } from 'vitest'
import { callerOf, type McpHost, replyOf, SERVER } from '../support/mcp-host.ts'
import type { World } from '../support/world.ts'

export const [OLD, NEW] = ['2025-11-25', '2026-07-28'] as const

/** Where the built server is, with the token that it takes if it is on HTTP. */
type Address = { url: string; token: string } | { cwd: string; env: Record<string, string> }

export async function serveHttp({ workspace, env }: World) {
  const child = spawn(process.execPath, [SERVER, 'serve', '--http', '--port', '0', '--json'], { cwd: workspace, env })
  onTestFinished(() => void child.kill('SIGKILL'))
  const { url, token }: { url: string; token: string } = JSON.parse(String(await once(child.stdout, 'data')))
  return { child, url, token }
}

const authorized = (token: string) => ({ requestInit: { headers: { authorization: `Bearer ${token}` } } })

/** A client that refuses to fall back to an older revision. */
export function newClient(name = 'test-host', options: ClientOptions = {}) {
  return new Client({ name, version: '1' }, { ...options, versionNegotiation: { mode: { pin: NEW } } })
}

export async function connectNew(address: Address, client = newClient()): Promise<Pick<McpHost, 'call'>> {
  await client.connect(
    'url' in address
      ? new StreamableHTTPClientTransport(new URL(address.url), authorized(address.token))
      : new StdioClientTransport({ command: process.execPath, args: [SERVER], ...address }),
  )
  onTestFinished(() => client.close())
  // The client checks results against the output schemas that it has listed.
  await client.listTools()
  return {
    call: async (name, args = {}, { signal, onprogress } = {}) =>
      replyOf(await client.callTool({ name, arguments: { ...args } }, { signal, onprogress })),
  }
}

export async function addressOf(world: World, transport: 'stdio' | 'HTTP'): Promise<Address> {
  return transport === 'HTTP' ? serveHttp(world) : { cwd: world.workspace, env: world.env }
}

export async function connect(
  world: World,
  revision: typeof OLD | typeof NEW,
  transport: 'stdio' | 'HTTP',
  name = 'test-host',
): Promise<Pick<McpHost, 'call'>> {
  if (revision === NEW) return connectNew(await addressOf(world, transport), newClient(name))
  const client = new OldClient({ name, version: '1' })
  if (transport === 'stdio') return world.server({ client })
  const { url, token } = await serveHttp(world)
  await client.connect(new OldHttpTransport(new URL(url), authorized(token)))
  onTestFinished(() => client.close())
  return { call: callerOf(client) }
}
