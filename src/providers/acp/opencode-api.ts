// Reads a prompt's usage and finish reason from the HTTP API that opencode serves beside stdio. Over ACP it reports the
// usage of only a turn's last request, and reports a cut-off answer as a normal end.

import { once } from 'node:events'
import { get, type IncomingMessage } from 'node:http'
import { type AddressInfo, createServer } from 'node:net'
import { json } from 'node:stream/consumers'
import { parseArgs } from 'node:util'
import * as z from 'zod'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { AgentConfig, PromptReport } from './dialect.ts'

const LOOPBACK = '127.0.0.1'
/**
 * Together with the wait for a cancel, this is shorter than the time that the runtime gives a worker after an abort.
 */
const TIMEOUT_MS = 5000

const count = z.number().nonnegative()
const assistantMessage = z.object({
  role: z.literal('assistant'),
  time: z.object({ created: z.number() }),
  finish: z.string().optional(),
  tokens: z.object({ input: count, output: count, reasoning: count, cache: z.object({ read: count, write: count }) }),
})
const messages = z.array(
  z.object({ info: z.discriminatedUnion('role', [assistantMessage, z.object({ role: z.literal('user') })]) }),
)

async function freePort(): Promise<string> {
  const server = createServer().listen(0, LOOPBACK)
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return String(port)
}

function reportOf(history: z.infer<typeof messages>, since: number): PromptReport {
  const responses = history.flatMap(({ info }) =>
    info.role === 'assistant' && info.time.created >= since ? [info] : [],
  )
  const sum = (part: (tokens: z.infer<typeof assistantMessage>['tokens']) => number): number =>
    responses.reduce((total, { tokens }) => total + part(tokens), 0)
  return {
    cutOff: responses.at(-1)?.finish === 'length',
    usage: usageOf(
      sum(({ input, cache }) => input + cache.write + cache.read),
      sum(({ output, reasoning }) => output + reasoning),
      sum(({ cache }) => cache.read),
    ),
  }
}

/**
 * Chooses the API's address, because opencode does not say where it listens. An address in the provider's `args` wins.
 */
export async function configureApi(
  args: string[],
  env: Record<string, string>,
): Promise<Pick<AgentConfig, 'args' | 'fetchReport'>> {
  const text = { type: 'string' } as const
  const { values } = parseArgs({ args, strict: false, options: { hostname: text, port: text } })
  const address = { hostname: String(values.hostname ?? LOOPBACK), port: String(values.port ?? (await freePort())) }
  const auth = `${env.OPENCODE_SERVER_USERNAME ?? 'opencode'}:${env.OPENCODE_SERVER_PASSWORD ?? ''}`
  return {
    args: Object.entries(address).flatMap(([name, value]) => (name in values ? [] : [`--${name}=${value}`])),
    async fetchReport(sessionId, since) {
      if (!Number(address.port)) throw new Error('its "args" leave the port to chance')
      const path = `/session/${encodeURIComponent(sessionId)}/message`
      // `agent: false` avoids Node's global HTTP agent, which may use a proxy.
      const options = { ...address, path, auth, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        get(options, resolve).on('error', reject),
      )
      const history = messages.safeParse(await json(response).catch(() => undefined)).data
      if (!history) throw new Error(`its HTTP API gave no list of messages, with status ${response.statusCode}`)
      return reportOf(history, since)
    },
  }
}
