import { statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { JSONRPCMessageSchema } from '@modelcontextprotocol/sdk/types.js'
import { jsonLine, onLines, parseJson } from '../../../runtime/util/lines.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { childEnvironment } from '../../subprocess/environment.ts'
import { homeOf } from '../../../runtime/util/paths.ts'
import { findProgram } from '../../subprocess/find.ts'
import { describeExit, spawnWatched } from '../../subprocess/spawn.ts'
import type { Address } from './servers.ts'

const MAX_MESSAGE_CHARS = 32 * 1024 * 1024

/** Children of every depth and sandbox share it, so a server of ours that it starts in turn gets the least. */
const LEAST = { depth: 999_999_999, sandbox: 'read-only' } as const

/** The SDK's own would leave the server running if the runtime were killed. `ended` is told why it stopped. */
export function stdioTransport(
  { command, args, env: own, cwd: folder }: Extract<Address, { type: 'stdio' }>,
  context: Context,
  ended: (why: string) => void,
): Transport {
  const env = childEnvironment({ context, ...LEAST }, { env: own })
  const { path } = findProgram(command, { ...context, env })
  if (!path) throw new Error(`the program "${command}" was not found`)
  const fromHome = folder?.replace(/^~(?=[\\/]|$)/, () => homeOf(context.env))
  const cwd = fromHome === undefined ? context.workspace : resolve(dirname(context.settingsFile), fromHome)
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`its cwd ${cwd} is not a folder`)

  const program = spawnWatched(path, args, { cwd, env })
  const transport: Transport = {
    async start() {
      onLines(program.stdout, {
        maxChars: () => MAX_MESSAGE_CHARS,
        line(text) {
          // Servers print banners and logs there too.
          const message = JSONRPCMessageSchema.safeParse(parseJson(text)).data
          if (message) transport.onmessage?.(message)
        },
        // There is no telling which call it answered, and that one would wait for ever.
        tooLong() {
          ended('it sent a message of over 32 MB')
          void program.kill()
        },
      })
      void program.exited.then((exit) => {
        ended(`it ${describeExit(exit, program.stderrTail())}`)
        transport.onclose?.()
      })
    },
    send: async (message) => void program.stdin.write(jsonLine(message)),
    close: () => program.close().then(() => {}),
  }
  return transport
}
