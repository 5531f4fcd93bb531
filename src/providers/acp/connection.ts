import { setImmediate } from 'node:timers/promises'
import * as acp from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { describeIssues } from '../../runtime/contract/errors.ts'
import { VERSION } from '../../runtime/util/version.ts'
import type { Command } from '../subprocess/program.ts'
import { connectLines } from '../subprocess/rpc.ts'
import { spawnWatched } from '../subprocess/spawn.ts'
import { untilAborted } from '../timing.ts'

export interface Listener {
  update(notification: acp.SessionNotification): void
  permission(request: acp.RequestPermissionRequest): acp.RequestPermissionResponse
}

export const DEAF: Listener = { update() {}, permission: () => ({ outcome: { outcome: 'cancelled' } }) }

/** One process of an agent. */
export interface Connection {
  /** Rejects with the agent's `RequestError`, with why it is gone, or with the reason of `signal`. */
  request<Method extends acp.AgentRequestMethod, Reply>(
    method: Method,
    params: acp.AgentRequestParamsByMethod[Method],
    reply: z.ZodType<Reply>,
    signal?: AbortSignal,
  ): Promise<Reply>
  cancel(sessionId: string): void
  isOpen(): boolean
  close(): Promise<unknown>
  kill(): Promise<unknown>
}

export function connect({ provider, path, args, env }: Command, cwd: string, listener: () => Listener): Connection {
  const program = spawnWatched(path, args, { cwd, env })
  const name = `The agent "${provider}"`
  // The SDK's own reader answers each line of garbage, for ever, and cannot say what it was.
  const incoming = new TransformStream<acp.AnyMessage, acp.AnyMessage>()
  const writer = incoming.writable.getWriter()
  const { send, ended } = connectLines(name, program, (message) => {
    writer.write({ jsonrpc: '2.0', ...message }).catch(() => {})
  })
  const connection = acp
    .client({ name: 'subagent-mcp' })
    .onNotification('session/update', ({ params }) => listener().update(params))
    .onRequest('session/request_permission', ({ params }) => listener().permission(params))
    .connect({ readable: incoming.readable, writable: new WritableStream({ write: send }) })
  let gone: Error | undefined
  void ended.then((why) => {
    gone = why
    connection.close(why)
  })

  return {
    async request(method, params, reply, signal) {
      try {
        const parsed = reply.safeParse(await untilAborted(connection.agent.request(method, params), signal))
        if (parsed.success) return parsed.data
        throw new Error(`${name} answered ${method} against the protocol (${describeIssues(parsed.error)}).`)
      } catch (error) {
        throw error instanceof acp.RequestError ? error : (gone ?? error)
      } finally {
        // The SDK hands over a reply sooner than the updates that came just ahead of it.
        await setImmediate()
      }
    },
    cancel: (sessionId) => void connection.agent.notify('session/cancel', { sessionId }).catch(() => {}),
    isOpen: () => gone === undefined,
    close: () => program.close(),
    kill: () => program.kill(),
  }
}

const present = z.unknown().optional().transform(Boolean)

const offer = z
  .object({
    protocolVersion: z.number(),
    agentInfo: z.object({ name: z.string(), version: z.string().optional() }).nullish(),
    agentCapabilities: z
      .object({
        loadSession: present,
        mcpCapabilities: z.object({ http: present }).nullish(),
        sessionCapabilities: z.object({ resume: present, systemPrompt: present }).nullish(),
      })
      .nullish(),
  })
  .transform(({ protocolVersion, agentInfo, agentCapabilities: can }) => ({
    protocolVersion,
    agent: agentInfo?.name,
    version: agentInfo?.version,
    load: can?.loadSession ?? false,
    resume: can?.sessionCapabilities?.resume ?? false,
    systemPrompt: can?.sessionCapabilities?.systemPrompt ?? false,
    http: can?.mcpCapabilities?.http ?? false,
  }))

/** What an agent advertises. */
export type Offer = z.infer<typeof offer>

export async function initialize(connection: Connection, signal: AbortSignal): Promise<Offer> {
  const params = {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientCapabilities: {},
    clientInfo: { name: 'subagent-mcp', version: VERSION },
  }
  const offered = await connection.request('initialize', params, offer, signal)
  if (offered.protocolVersion === acp.PROTOCOL_VERSION) return offered
  throw new Error(`It speaks version ${offered.protocolVersion} of ACP, and ${acp.PROTOCOL_VERSION} is needed.`)
}

/** The part of the reply to session/new, session/load and session/resume that we act on. */
export const sessionOptions = z.object({
  modes: z.object({ currentModeId: z.string(), availableModes: z.array(z.object({ id: z.string() })) }).nullish(),
  configOptions: z.array(z.object({ id: z.string(), category: z.string().nullish() })).nullish(),
})
export type SessionOptions = z.infer<typeof sessionOptions>

export function modelOptionOf({ configOptions }: SessionOptions): string | undefined {
  return configOptions?.find(({ category }) => category === 'model')?.id
}
