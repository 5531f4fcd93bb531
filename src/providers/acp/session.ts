// Opens an ACP session: restores the child's earlier one or starts a new one, then sets its mode, model and effort.

import { type McpServer, RequestError, type SystemPrompt } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { levelNotes, nearestLevel } from '../subprocess/effort.ts'
import { isOlder } from '../subprocess/version.ts'
import type { AgentConnection, Features } from './connection.ts'
import type { AgentConfig, Dialect } from './dialect.ts'
import { causeOf, needsLogin } from './failure.ts'
import { currentModelOf, levelsOf, OptionRefused, type SessionOptions, sessionOptions, setOption } from './options.ts'

/** What we log to find the agent's session again. */
export const savedSession = z.object({
  sessionId: z.string(),
  /** The instructions that it was last sent. Absent until a prompt is known to have reached the agent. */
  told: z.string().optional(),
  /** The running total in dollars that it last stated. */
  cost: z.number().optional(),
  /** The message that it was sent last. */
  sent: z.string().optional(),
  /** The latest turn that it was sent a prompt in. */
  opened: z.string().optional(),
  /** When that turn's first prompt was sent. */
  openedAt: z.number().optional(),
  /** Input that it has dropped from its history, which the next prompt repeats. */
  forgotten: z.string().optional(),
  /** The folder that it began in, where a move had changed that from the child's first. */
  cwd: z.string().optional(),
  /** It began as the agent's own copy of a fork's source. */
  isNativeFork: z.boolean().optional(),
  /** For a fork: the turn in which it got what a prompt must carry of the source. */
  seededIn: z.string().optional(),
})
export type SavedSession = z.infer<typeof savedSession>

/**
 * What the log has. After a move, Gemini CLI would not find the session and opencode would fail with no cause, so one
 * with a history is refused before any program starts.
 */
export function savedSessionOf({ state, descriptor: { cwd, moved, provider } }: Launch): SavedSession | undefined {
  const saved = savedSession.safeParse(state).data
  const home = saved?.cwd ?? moved?.firstCwd ?? cwd
  if (home === cwd) return saved
  if (saved?.told === undefined) return undefined
  throw new Refusal(
    'NOT_RESUMABLE',
    `"${provider}" ties a session to its folder, and ${home} was moved to ${cwd}. Start a new agent, or move the folder back.`,
  )
}

export interface OpenSessionInput {
  connection: AgentConnection
  launch: Launch
  features: Features
  dialect?: Dialect
  mcpServers: McpServer[]
  config?: AgentConfig
  /** Has the agent send its history as updates, if it can. */
  replays?: boolean
  turn: Pick<Turn, 'id' | 'resumed'>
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
  if (persona === undefined || launch.seed) return { cwd, mcpServers }
  throw new Error(`The agent "${provider}" no longer takes a persona. Start a new agent without one.`)
}

/** Returns undefined if the session cannot be restored but had no history. Throws a `Refusal` if it had one. */
async function restore(
  input: OpenSessionInput,
  { sessionId, told, opened }: SavedSession,
): Promise<SessionOptions | undefined> {
  const { connection, features, signal, launch, dialect, turn } = input
  const { provider } = launch.descriptor
  const { version = '0' } = features
  const losesSessions = turn.resumed !== undefined && isOlder(version, dialect?.resumesFrom ?? version)
  let cause = losesSessions ? `Its version ${version} can lose a session that it loads.` : 'It cannot resume a session.'
  try {
    // session/resume is preferred, because session/load replays the whole history first.
    const method = features.resume && !(input.replays && features.load) ? 'session/resume' : 'session/load'
    const params = { ...paramsOf(input), sessionId }
    if ((features.resume || features.load) && !losesSessions)
      return (await connection.request(method, params, sessionOptions.nullable(), signal)) ?? {}
  } catch (error) {
    if (!(error instanceof RequestError) || needsLogin(error)) throw error
    cause = causeOf(error)
  }
  // An agent that we know asks us before it acts, and `told` is on disk before we allow anything.
  const mayHaveActed = turn.resumed !== undefined && opened === turn.id && !dialect
  if (told === undefined && !mayHaveActed) return undefined
  const cut = turn.resumed ? 'The runtime stopped during this turn, and ' : ''
  throw new Refusal(
    'NOT_RESUMABLE',
    `${cut}"${provider}" could not restore its session ${sessionId}: ${cause} Start a new agent.`,
  )
}

/** What follows from the descriptor's model and effort. */
interface Chosen {
  /** The model that will run, if the agent names it. */
  model?: string
  notes: string[]
}

async function configure(input: OpenSessionInput, sessionId: string, usual: SessionOptions): Promise<Chosen> {
  const { connection, launch, dialect, config, signal } = input
  const { modes } = usual
  // In any other mode the agent may act without asking, or only plan.
  const hasOtherMode = modes?.currentModeId !== 'default' && modes?.availableModes.some(({ id }) => id === 'default')
  const modeId = (launch.seed && config?.mode) ?? (hasOtherMode ? 'default' : undefined)
  if (modeId !== undefined) await connection.request('session/set_mode', { sessionId, modeId }, z.unknown(), signal)
  const { model, effort, provider } = launch.descriptor
  const session = { connection, sessionId, options: usual, signal }
  try {
    if (model !== undefined && !dialect?.configuresModel) session.options = await setOption(session, 'model', model)
    const running = model ?? currentModelOf(session.options)
    const offered = levelsOf(session.options)
    const level = effort
      ? (nearestLevel(effort, offered) ?? effort)
      : config?.usualLevels?.find((each) => offered.includes(each))
    if (level !== undefined) await setOption(session, 'thought_level', level)
    return { model: running, notes: effort && level ? levelNotes(effort, level) : [] }
  } catch (error) {
    if (!(error instanceof OptionRefused)) throw error
    throw new Error(`The agent "${provider}" ${error.message} Send a message with another model, or start a new agent.`)
  }
}

/** Undefined if the agent no longer has the source, or cannot load its copy. */
async function forkNatively(
  input: OpenSessionInput,
  native: JsonObject,
): Promise<{ session: SavedSession; options: SessionOptions } | undefined> {
  const { connection, launch, config, signal } = input
  const session = await config?.fork(native, { connection, cwd: launch.descriptor.cwd, signal })
  const options = session && (await restore(input, session))
  return session && options && { session: { ...session, isNativeFork: true }, options }
}

async function begin(input: OpenSessionInput): Promise<{ session: SavedSession; options: SessionOptions }> {
  const { sessionId, ...options } = await input.connection.request(
    'session/new',
    paramsOf(input),
    created,
    input.signal,
  )
  return { session: { sessionId }, options }
}

/** Restores the saved session, and starts a new one only where there is no history to lose. */
export async function openSession(
  input: OpenSessionInput,
  saved: SavedSession | undefined,
): Promise<Chosen & { session: SavedSession }> {
  const restored = saved && (await restore(input, saved))
  if (saved && restored) return { session: saved, ...(await configure(input, saved.sessionId, restored)) }
  const { cwd, moved, provider } = input.launch.descriptor
  const native = input.launch.seed?.().native
  const forked = native && (await forkNatively(input, native))
  const { session, options } = forked ?? (await begin(input))
  const { model, notes } = await configure(input, session.sessionId, options)
  if (native && !forked)
    notes.push(
      `"${provider}" could not copy the conversation as it was at the call, so the child was given it as text.`,
    )
  return { session: { ...session, forgotten: saved?.forgotten, cwd: moved && cwd }, model, notes }
}
