// Asks the HTTP API that opencode serves beside stdio. Over ACP it reports the usage of only a turn's last request,
// reports a cut-off answer as a normal end, and does not say what a model can be shown.

import { once } from 'node:events'
import { type IncomingMessage, request } from 'node:http'
import { type AddressInfo, createServer } from 'node:net'
import { json } from 'node:stream/consumers'
import { ReadableStream } from 'node:stream/web'
import { parseArgs } from 'node:util'
import * as z from 'zod'
import { usageOf } from '../../runtime/contract/notice.ts'
import { messageLimit } from '../../runtime/contract/response-limits.ts'
import { cutAt, limited } from '../in-process/limited-body.ts'
import type { AgentConfig, ModelResponse } from './dialect.ts'
import { type Ask, opencodeFork } from './opencode-fork.ts'

const LOOPBACK = '127.0.0.1'
/**
 * Together with the wait for a cancel, this is shorter than the time that the runtime gives a worker after an abort.
 */
const TIMEOUT_MS = 5000
const LATEST_MESSAGES = 5

const count = z.number().nonnegative()
const assistantMessage = z.object({
  role: z.literal('assistant'),
  id: z.string(),
  providerID: z.string(),
  modelID: z.string(),
  cost: count.optional(),
  time: z.object({ created: z.number() }),
  finish: z.string().optional(),
  tokens: z.object({ input: count, output: count, reasoning: count, cache: z.object({ read: count, write: count }) }),
})
const messages = z.array(
  z.object({ info: z.discriminatedUnion('role', [assistantMessage, z.object({ role: z.literal('user') })]) }),
)

const model = z.object({
  capabilities: z.object({ input: z.object({ image: z.boolean(), pdf: z.boolean() }) }),
  api: z.object({ url: z.string().optional() }).optional(),
  limit: z.object({ context: z.number() }).optional(),
})
const provider = z.object({
  id: z.string(),
  options: z.object({ baseURL: z.string().optional() }).optional(),
  models: z.record(z.string(), model),
})
const catalog = z.object({ providers: z.array(provider) })

async function freePort(): Promise<string> {
  const server = createServer().listen(0, LOOPBACK)
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return String(port)
}

function responseOf(message: z.infer<typeof assistantMessage>): ModelResponse {
  const { id, providerID, modelID, finish, cost, tokens } = message
  const { input, output, reasoning, cache } = tokens
  const usage = usageOf(input + cache.write + cache.read, output + reasoning, cache.read)
  return {
    id,
    model: `${providerID}/${modelID}`,
    // It gives 0 for a model whose price it does not know.
    spent: { usage: { ...usage, cost_usd: cost || undefined }, cacheWriteTokens: cache.write || undefined },
    cutOff: finish === 'length',
  }
}

/**
 * Chooses the API's address, because opencode does not say where it listens. An address in the provider's `args` wins.
 */
export async function configureApi(
  args: string[],
  env: Record<string, string>,
): Promise<Pick<AgentConfig, 'args' | 'readResponses' | 'readDetails' | 'fork'>> {
  const text = { type: 'string' } as const
  const { values } = parseArgs({ args, strict: false, options: { hostname: text, port: text } })
  const address = { hostname: String(values.hostname ?? LOOPBACK), port: String(values.port ?? (await freePort())) }
  const auth = `${env.OPENCODE_SERVER_USERNAME ?? 'opencode'}:${env.OPENCODE_SERVER_PASSWORD ?? ''}`
  const ask: Ask = async (path, shape, { method, body: sent, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) => {
    if (!Number(address.port)) throw new Error('its "args" leave the port to chance')
    // `agent: false` avoids Node's global HTTP agent, which may use a proxy.
    const options = {
      ...address,
      path,
      method,
      auth,
      agent: false,
      signal,
      headers: sent && { 'content-type': 'application/json' },
    }
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request(options, resolve)
        .on('error', reject)
        .end(sent && JSON.stringify(sent)),
    )
    const body = limited(ReadableStream.from(response), cutAt(messageLimit(256)))
    const reply = shape.safeParse(await json(body).catch(() => undefined))
    if (reply.success) return reply.data
    throw new Error(`its HTTP API gave a reply that we cannot read, with status ${response.statusCode}`)
  }
  return {
    args: Object.entries(address).flatMap(([name, value]) => (name in values ? [] : [`--${name}=${value}`])),
    async readResponses(sessionId, { since, isFinal }) {
      const query = isFinal ? '' : `?limit=${LATEST_MESSAGES}`
      const history = await ask(`/session/${encodeURIComponent(sessionId)}/message${query}`, messages)
      return history.flatMap(({ info }) =>
        info.role === 'assistant' && info.time.created >= since ? [responseOf(info)] : [],
      )
    },
    fork: opencodeFork(ask),
    async readDetails(name) {
      const { providers } = await ask('/config/providers', catalog)
      const owner = providers.find(({ id }) => name.startsWith(`${id}/`))
      const found = owner?.models[name.slice(owner.id.length + 1)]
      if (!found) return undefined
      const baseUrl = owner?.options?.baseURL || found.api?.url || ''
      return { inputs: found.capabilities.input, contextTokens: found.limit?.context || undefined, baseUrl }
    },
  }
}
