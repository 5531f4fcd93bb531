// Starts an ACP agent, talks to it over stdio, and reads which features it advertises.

import { setImmediate } from 'node:timers/promises'
import * as acp from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { describeIssues } from '../../runtime/contract/errors.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { VERSION } from '../../runtime/util/version.ts'
import type { Command } from '../subprocess/program.ts'
import { connectLines } from '../subprocess/rpc.ts'
import { spawnWatched } from '../subprocess/spawn.ts'

export interface SessionListener {
  update(notification: acp.SessionNotification): void
  permission(request: acp.RequestPermissionRequest): Promise<acp.RequestPermissionResponse>
}

export const IDLE_LISTENER: SessionListener = {
  update() {},
  permission: async () => ({ outcome: { outcome: 'cancelled' } }),
}

/** One process of an agent. */
export interface AgentConnection {
  /** Rejects with the agent's `RequestError`, with the reason why the agent exited, or with the reason of `signal`. */
  request<Method extends acp.AgentRequestMethod, Reply>(
    method: Method,
    params: acp.AgentRequestParamsByMethod[Method],
    reply: z.ZodType<Reply>,
    signal?: AbortSignal,
  ): Promise<Reply>
  cancel(sessionId: string): void
  isOpen(): boolean
  close(): Promise<unknown>
  /** Resolves once it is no longer open. */
  kill(): Promise<unknown>
}

export function connect(
  { provider, path, args, env }: Command,
  cwd: string,
  listener: () => SessionListener,
): AgentConnection {
  const program = spawnWatched(path, args, { cwd, env })
  const name = `The agent "${provider}"`
  // Not the SDK's own reader, which answers every line of garbage with an error, without end, and cannot report what
  // the line was.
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
  let exitError: Error | undefined
  void ended.then((why) => {
    exitError = why
    connection.close(why)
  })

  return {
    async request(method, params, reply, signal) {
      try {
        const parsed = reply.safeParse(await untilAborted(connection.agent.request(method, params), signal))
        if (parsed.success) return parsed.data
        throw new Error(`${name} answered ${method} against the protocol (${describeIssues(parsed.error)}).`)
      } catch (error) {
        throw error instanceof acp.RequestError ? error : (exitError ?? error)
      } finally {
        // The SDK delivers a reply before the updates that arrived just ahead of it, so let those through first.
        await setImmediate()
      }
    },
    cancel: (sessionId) => void connection.agent.notify('session/cancel', { sessionId }).catch(() => {}),
    isOpen: () => exitError === undefined,
    close: () => program.close(),
    kill: () => program.kill().then(() => ended),
  }
}

const isPresent = z.unknown().optional().transform(Boolean)

const initializeReply = z
  .object({
    protocolVersion: z.number(),
    agentInfo: z.object({ name: z.string(), version: z.string().optional() }).nullish(),
    agentCapabilities: z
      .object({
        loadSession: isPresent,
        promptCapabilities: z.object({ image: isPresent }).nullish(),
        mcpCapabilities: z.object({ http: isPresent }).nullish(),
        sessionCapabilities: z.object({ resume: isPresent, systemPrompt: isPresent }).nullish(),
      })
      .nullish(),
  })
  .transform(({ protocolVersion, agentInfo, agentCapabilities: capabilities }) => ({
    protocolVersion,
    agent: agentInfo?.name,
    version: agentInfo?.version,
    load: capabilities?.loadSession ?? false,
    resume: capabilities?.sessionCapabilities?.resume ?? false,
    systemPrompt: capabilities?.sessionCapabilities?.systemPrompt ?? false,
    images: capabilities?.promptCapabilities?.image ?? false,
    http: capabilities?.mcpCapabilities?.http ?? false,
  }))

/** What an agent advertises. */
export type Features = z.infer<typeof initializeReply>

export async function initialize(connection: AgentConnection, signal: AbortSignal): Promise<Features> {
  const params = {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientCapabilities: {},
    clientInfo: { name: 'subagent-mcp', version: VERSION },
  }
  const features = await connection.request('initialize', params, initializeReply, signal)
  if (features.protocolVersion === acp.PROTOCOL_VERSION) return features
  throw new Error(`It speaks version ${features.protocolVersion} of ACP, and ${acp.PROTOCOL_VERSION} is needed.`)
}
