// The default command: an MCP server on stdio.
import { Console } from 'node:console'
import { serveStdio as serveTransport } from '@modelcontextprotocol/server/stdio'
import { needsRoots } from '../config/workspace.ts'
import { ToolServer, type ToolSet } from '../tools/mcp/adapter.ts'
import { hostTools } from '../tools/mcp/host.ts'
import { HostRoots } from '../tools/mcp/roots.ts'
import { stdioTransport } from '../tools/mcp/stdio.ts'
import { offerToPerson } from './app/offer.ts'
import { resumeUnfinishedWork } from './resume.ts'
import { connectAsRoot } from './root.ts'
import { Conversations } from './wake/conversations.ts'

/** Claude Code kills a server half a second after its first signal. */
const DRAIN_MS = 300

/** Serves MCP on stdio until the host goes away. */
export async function serveStdio(entry: string): Promise<void> {
  // An embedded runtime runs plugins and libraries in this process, and stdout is the host's alone.
  globalThis.console = new Console(process.stderr)
  const roots = new HostRoots(() => needsRoots(process.env, process.cwd()))
  const root = connectAsRoot(entry, 'server', () => roots.list())
  const conversations = new Conversations()
  const tools = hostTools(root, {
    waking: (origin, context) => conversations.of(origin, context),
    ...offerToPerson(root),
  })
  // The client's first message decides which revision of MCP is spoken.
  const toolSet: ToolSet = {
    ...tools,
    onReady: (server, request) => roots.onReady(server, request),
    onListed: () => root.keepOwnBuild(),
    beforeCall: (server, call) => roots.beforeCall(server, call),
  }
  serveTransport(() => new ToolServer(toolSet), {
    transport: stdioTransport(),
  })
  resumeUnfinishedWork(root, roots)

  let exiting: Promise<never> | undefined
  const exit = (): void => {
    exiting ??= tools
      .drained(DRAIN_MS)
      .then(() => root.close())
      .then(() => process.exit(0))
  }
  process.stdin.on('end', exit).on('error', exit)
  process.stdout.on('error', exit)
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, exit)
}
