import { statSync } from 'node:fs'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { JSONRPCMessageSchema } from '@modelcontextprotocol/sdk/types.js'
import type { Context } from '../../../runtime/contract/settings.ts'
import { jsonLine, onLines, parseJson } from '../../../runtime/util/lines.ts'
import { childEnvironment } from '../../subprocess/environment.ts'
import { findProgram } from '../../subprocess/find.ts'
import { describeExit, spawnWatched } from '../../subprocess/spawn.ts'
import { pathInSettings, type ServerAddress } from './address.ts'

const MAX_MESSAGE_CHARS = 32 * 1024 * 1024

/**
 * Children of every depth and sandbox share the server. So if it starts a subagent-mcp of its own, that gets the least
 * rights.
 */
const LEAST_RIGHTS = { depth: 999_999_999, sandbox: 'read-only' } as const

/**
 * Starts an MCP server's program. The SDK's own transport would leave it running if the runtime were killed. `onEnded`
 * is told why it stopped.
 */
export function stdioTransport(
  { command, args, env: configuredEnv, cwd: folder }: Extract<ServerAddress, { type: 'stdio' }>,
  context: Context,
  onEnded: (why: string) => void,
): Transport {
  const env = childEnvironment({ context, ...LEAST_RIGHTS }, { env: configuredEnv })
  const { path } = findProgram(command, { ...context, env })
  if (!path) throw new Error(`the program "${command}" was not found`)
  const cwd = folder === undefined ? context.workspace : pathInSettings(folder, context)
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`its cwd ${cwd} is not a folder`)

  const program = spawnWatched(path, args, { cwd, env })
  const transport: Transport = {
    async start() {
      onLines(program.stdout, {
        maxChars: () => MAX_MESSAGE_CHARS,
        line(text) {
          // Other lines are skipped: servers also print banners and logs to stdout.
          const message = JSONRPCMessageSchema.safeParse(parseJson(text)).data
          if (message) transport.onmessage?.(message)
        },
        // We cannot tell which call it answered, and that call would wait for ever. So the whole connection ends.
        tooLong() {
          onEnded('it sent a message of over 32 MB')
          void program.kill()
        },
      })
      void program.exited.then((exit) => {
        onEnded(`it ${describeExit(exit, program.stderrTail())}`)
        transport.onclose?.()
      })
    },
    send: async (message) => void program.stdin.write(jsonLine(message)),
    close: () => program.close().then(() => {}),
  }
  return transport
}
