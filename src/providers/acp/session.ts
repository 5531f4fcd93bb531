// Opens an ACP session: restores the child's earlier one or starts a new one, then sets its mode and model.

import { type McpServer, RequestError, type SystemPrompt } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import {
  type AgentConnection,
  type Features,
  modelOptionOf,
  type SessionOptions,
  sessionOptions,
} from './connection.ts'
import type { Dialect } from './dialect.ts'
import { causeOf, needsLogin } from './failure.ts'

/** What we log to find the agent's session again. */
export const savedSession = z.object({
  sessionId: z.string(),
  /** The instructions that it was last sent. Absent until a prompt is known to have reached the agent. */
  told: z.string().optional(),
})
export type SavedSession = z.infer<typeof savedSession>

export interface OpenSessionInput {
  connection: AgentConnection
  launch: Launch
  features: Features
  dialect?: Dialect
  mcpServers: McpServer[]
  signal: AbortSignal
}

const created = sessionOptions.extend({ sessionId: z.string() })

function paramsOf({ launch, features, mcpServers }: OpenSessionInput): {
  cwd: string
  mcpServers: McpServer[]
  systemPrompt?: SystemPrompt
} {
  const { cwd, persona, provider } = launch.descriptor
  if (features.systemPrompt) {
    const text = [launch.instructions, persona].filter(Boolean).join('\n\n')
    return { cwd, mcpServers, systemPrompt: { mode: 'append', content: [{ type: 'text', text }] } }
  }
  if (persona === undefined) return { cwd, mcpServers }
  throw new Error(`The agent "${provider}" no longer takes a persona. Start a new agent without one.`)
}

/** Returns undefined if the session cannot be restored but had no history. Throws a `Refusal` if it had one. */
async function restore(
  input: OpenSessionInput,
  { sessionId, told }: SavedSession,
): Promise<SessionOptions | undefined> {
  const { connection, features, signal, launch } = input
  let cause = 'It cannot resume a session.'
  try {
    // session/resume is preferred, because session/load replays the whole history first.
    const method = features.resume ? 'session/resume' : 'session/load'
    const params = { ...paramsOf(input), sessionId }
    if (features.resume || features.load)
      return (await connection.request(method, params, sessionOptions.nullable(), signal)) ?? {}
  } catch (error) {
    if (!(error instanceof RequestError) || needsLogin(error)) throw error
    cause = causeOf(error)
  }
  if (told === undefined) return undefined
  throw new Refusal(
    'NOT_RESUMABLE',
    `"${launch.descriptor.provider}" could not restore its session ${sessionId}: ${cause} Start a new agent.`,
  )
}

async function setModeAndModel(input: OpenSessionInput, sessionId: string, options: SessionOptions): Promise<void> {
  const { connection, launch, dialect, signal } = input
  const { modes } = options
  // In any other mode the agent may act without asking, or only plan.
  if (modes?.currentModeId !== 'default' && modes?.availableModes.some(({ id }) => id === 'default')) {
    await connection.request('session/set_mode', { sessionId, modeId: 'default' }, z.unknown(), signal)
  }
  const { model, provider } = launch.descriptor
  if (model === undefined || dialect?.configuresModel) return
  const configId = modelOptionOf(options)
  const refused = (cause: string): Error =>
    new Error(`The agent "${provider}" did not take the model "${model}": ${cause} Start a new agent on another.`)
  if (configId === undefined) throw refused('It offers no choice of model.')
  await connection
    .request('session/set_config_option', { sessionId, configId, value: model }, z.unknown(), signal)
    .catch((error) => Promise.reject(error instanceof RequestError ? refused(causeOf(error)) : error))
}

/** Restores the saved session, and starts a new one only where there is no history to lose. */
export async function openSession(input: OpenSessionInput, saved: SavedSession | undefined): Promise<SavedSession> {
  const restored = saved && (await restore(input, saved))
  if (saved && restored) {
    await setModeAndModel(input, saved.sessionId, restored)
    return saved
  }
  const fresh = await input.connection.request('session/new', paramsOf(input), created, input.signal)
  await setModeAndModel(input, fresh.sessionId, fresh)
  return { sessionId: fresh.sessionId }
}
