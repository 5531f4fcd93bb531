import { statSync } from 'node:fs'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { JSONRPCMessageSchema } from '@modelcontextprotocol/sdk/types.js'
import { inMb, MB } from '../../../runtime/contract/response-limits.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { jsonLine, onLines, parseJson } from '../../../runtime/util/lines.ts'
import { childEnvironment } from '../../subprocess/environment.ts'
import { findProgram, whyPassedOver, withOwnInterpreter } from '../../subprocess/find.ts'
import { describeExit, spawnWatched } from '../../subprocess/spawn.ts'
import { pathInSettings, type ServerAddress } from './address.ts'
import { LineEnds } from './long-line.ts'
import { failureOf, MAX_MESSAGE_BYTES } from './messages.ts'

const TOO_LONG = `it sent a message of over ${inMb(MAX_MESSAGE_BYTES)}, which is the limit`
/** A longer line is taken for one that never ends. */
const ENDLESS_CHARS = 512 * MB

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
  const search = findProgram(command, context, configuredEnv)
  const { path } = search
  if (!path) throw new Error(`the program "${command}" was not found${whyPassedOver(search)}`)
  const scrubbed = childEnvironment({ context, ...LEAST_RIGHTS }, { env: configuredEnv })
  const env = withOwnInterpreter(path, scrubbed, context, configuredEnv)
  const cwd = folder === undefined ? context.workspace : pathInSettings(folder, context)
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`its cwd ${cwd} is not a folder`)

  const program = spawnWatched(path, args, { cwd, env })
  const stop = (why: string): void => {
    onEnded(why)
    void program.kill()
  }
  const transport: Transport = {
    async start() {
      let isTooLong = false
      onLines(program.stdout, {
        maxChars: () => MAX_MESSAGE_BYTES,
        line(text) {
          // Servers also print banners and logs to stdout, and a parse that fails is slow.
          if (!text.trimStart().startsWith('{')) return
          const message = JSONRPCMessageSchema.safeParse(parseJson(text)).data
          if (message) transport.onmessage?.(message)
        },
        tooLong: () => (isTooLong = true),
      })
      const ends = new LineEnds()
      program.stdout.on('data', (chunk) => {
        const ended = ends.add(String(chunk))
        // Either would leave a call waiting for ever.
        if (ends.length > ENDLESS_CHARS || (isTooLong && ended?.answers === 'unknown')) stop(TOO_LONG)
        else if (isTooLong && typeof ended?.answers === 'number')
          transport.onmessage?.(failureOf(ended.answers, TOO_LONG))
        if (ended) isTooLong = false
      })
      void program.exited.then((exit) => {
        onEnded(`it ${describeExit(exit, program.stderrTail())}`)
        transport.onclose?.()
      })
    },
    async send(message) {
      // Our replies would pile up for a server that keeps asking and never reads.
      if (!('method' in message) && program.stdin.writableLength > MB) return
      program.stdin.write(jsonLine(message))
    },
    close: () => program.close().then(() => {}),
  }
  return transport
}
