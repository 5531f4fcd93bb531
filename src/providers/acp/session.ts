import { type McpServer, RequestError, type SystemPrompt } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import { type Connection, modelOptionOf, type Offer, type SessionOptions, sessionOptions } from './connection.ts'
import type { Dialect } from './dialect.ts'
import { causeOf, needsLogin } from './failure.ts'

/** What we log to find the agent's session again. */
export const savedSession = z.object({
  sessionId: z.string(),
  /** The instructions that it last heard. Absent until it shows that a prompt has reached it. */
  told: z.string().optional(),
})
export type SavedSession = z.infer<typeof savedSession>

export interface Opening {
  connection: Connection
  launch: Launch
  offer: Offer
  dialect?: Dialect
  mcpServers: McpServer[]
  signal: AbortSignal
}

const created = sessionOptions.extend({ sessionId: z.string() })

function paramsOf({ launch, offer, mcpServers }: Opening): {
  cwd: string
  mcpServers: McpServer[]
  systemPrompt?: SystemPrompt
} {
  const { cwd, persona, provider } = launch.descriptor
  if (offer.systemPrompt) {
    const text = [launch.instructions, persona].filter(Boolean).join('\n\n')
    return { cwd, mcpServers, systemPrompt: { mode: 'append', content: [{ type: 'text', text }] } }
  }
  if (persona === undefined) return { cwd, mcpServers }
  throw new Error(`The agent "${provider}" no longer takes a persona. Start a new agent without one.`)
}

/** Undefined if it is not there and held nothing. */
async function restore(opening: Opening, { sessionId, told }: SavedSession): Promise<SessionOptions | undefined> {
  const { connection, offer, signal, launch } = opening
  let cause = 'It cannot resume a session.'
  try {
    // session/load replays the whole history first.
    const method = offer.resume ? 'session/resume' : 'session/load'
    const params = { ...paramsOf(opening), sessionId }
    if (offer.resume || offer.load)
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

async function configure(opening: Opening, sessionId: string, options: SessionOptions): Promise<void> {
  const { connection, launch, dialect, signal } = opening
  const { modes } = options
  // In another mode it may act without asking, or only plan.
  if (modes?.currentModeId !== 'default' && modes?.availableModes.some(({ id }) => id === 'default')) {
    await connection.request('session/set_mode', { sessionId, modeId: 'default' }, z.unknown(), signal)
  }
  const { model, provider } = launch.descriptor
  if (model === undefined || dialect?.tunesModel) return
  const configId = modelOptionOf(options)
  const refused = (cause: string): Error =>
    new Error(`The agent "${provider}" did not take the model "${model}": ${cause} Start a new agent on another.`)
  if (configId === undefined) throw refused('It offers no choice of model.')
  await connection
    .request('session/set_config_option', { sessionId, configId, value: model }, z.unknown(), signal)
    .catch((error) => Promise.reject(error instanceof RequestError ? refused(causeOf(error)) : error))
}

/** Restores the saved session, and starts a new one only where there is no history to lose. */
export async function openSession(opening: Opening, saved: SavedSession | undefined): Promise<SavedSession> {
  const restored = saved && (await restore(opening, saved))
  if (saved && restored) {
    await configure(opening, saved.sessionId, restored)
    return saved
  }
  const fresh = await opening.connection.request('session/new', paramsOf(opening), created, opening.signal)
  await configure(opening, fresh.sessionId, fresh)
  return { sessionId: fresh.sessionId }
}
