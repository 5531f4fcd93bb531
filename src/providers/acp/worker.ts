// Runs one child's turns on an ACP agent.

import { hash } from 'node:crypto'
import type { McpServer } from '@agentclientprotocol/sdk'
import type { ChildToolServer, Launch, Outcome, Tool, Turn, Worker } from '../../runtime/contract/provider.ts'
import { accessTools, liveScope } from '../request-access.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { awaitedAnswer, type Held, openingOf } from '../subprocess/go-on.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { endLeftovers } from '../subprocess/leftovers.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { ProgramEnvironment } from '../subprocess/program-environment.ts'
import { projectText } from '../subprocess/system-prompt.ts'
import { isOlder } from '../subprocess/version.ts'
import { type AgentConnection, connect, IDLE_LISTENER, initialize, type SessionListener } from './connection.ts'
import { type Dialect, type ResponseReader, TOOL_SERVER_NAME } from './dialect.ts'
import { dialectOf, dialectOfChild } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { heldOf, needsReplay } from './held.ts'
import { LongCalls } from './long-calls.ts'
import { productOf } from './product.ts'
import { Prompt } from './prompt.ts'
import { MESSAGE_FOLLOWS, Replay } from './replay.ts'
import { seedToSend } from './seeding.ts'
import { openSession, type SavedSession, savedSessionOf } from './session.ts'

/** Agents treat a prompt that starts with one of these characters as a command, such as /init. */
const COMMAND_PREFIX = /^\s*[/$!]/

interface RunningAgent {
  connection: AgentConnection
  sessionId: string
  hasTools: boolean
  canReplay: boolean
  /** The agent got the instructions as a system prompt. */
  hasSystemPrompt: boolean
  /** The project's instructions, if it does not read them itself. */
  project: string
  model?: string
  reportsEachResponse: boolean
  readResponses?: ResponseReader
}

export async function openWorker(launch: Launch, toolServer: ChildToolServer): Promise<Worker> {
  await endLeftovers(launch)
  return new AcpWorker(launch, toolServer)
}

/** Each child has its own process, because an agent may mix up the MCP servers of its sessions. */
class AcpWorker implements Worker {
  private readonly dialect?: Dialect
  private readonly environment: ProgramEnvironment
  private readonly tools: ChildTools
  private readonly longCalls: LongCalls
  private turn?: Turn
  private saved?: SavedSession
  private connection?: AgentConnection
  private running?: RunningAgent
  private listener: SessionListener = IDLE_LISTENER

  constructor(
    private readonly launch: Launch,
    toolServer: ChildToolServer,
  ) {
    this.dialect = dialectOfChild(launch.descriptor)
    this.longCalls = new LongCalls(this.dialect?.maxCallSeconds)
    this.tools = new ChildTools(launch, () => toolServer(() => this.served().map((tool) => this.longCalls.wrap(tool))))
    this.environment = new ProgramEnvironment(launch)
    this.saved = savedSessionOf(launch)
  }

  async run(turn: Turn): Promise<Outcome> {
    this.turn = turn
    this.tools.beginTurn(turn)
    this.longCalls.beginTurn()
    try {
      const replay = needsReplay(turn, this.saved) ? new Replay() : undefined
      if (replay) {
        await this.connection?.kill()
        this.listener = replay
      }
      // Started here and not in `open`: an agent lists our tools only once, and only a turn knows whether it needs
      // `structured_output`.
      if (replay || !this.running?.connection.isOpen()) this.running = await this.start(turn, replay !== undefined)
      const held = heldOf(turn, this.launch, this.saved, this.running.canReplay ? replay : undefined)
      return await this.prompt(this.running, turn, held)
    } catch (error) {
      if (!this.running) await this.connection?.kill()
      return { stopReason: 'error', diagnostic: describeFailure(error, this.launch.descriptor.provider, this.dialect) }
    } finally {
      this.listener = IDLE_LISTENER
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.connection?.close(), this.tools.close()])
    await this.environment.close()
  }

  private served(): Tool[] {
    return [...this.tools.list(), ...(this.turn ? accessTools(this.launch, this.turn) : [])]
  }

  private start(turn: Turn, replays: boolean): Promise<RunningAgent> {
    const { launch, dialect } = this
    const { descriptor, context } = launch
    const program = storedProgram(descriptor, context)
    const command = commandOf(program, productOf(program.command), launch)
    this.running = undefined
    dialect?.checkFolder?.(descriptor.cwd, program, context)
    return withLaunchFiles(context, async (write) => {
      const config = await dialect?.configure({
        child: launch,
        args: command.args,
        env: command.env,
        providerEnv: program.env ?? {},
        write,
      })
      const args = [...command.args, ...(config?.args ?? [])]
      const env = this.environment.around({ ...command.env, ...config?.env })
      const connection = connect({ ...command, args, env }, descriptor.cwd, () => this.listener)
      this.connection = connection
      const features = await initialize(connection, turn.signal)
      if (dialectOf(features.agent) !== dialect) {
        throw new Error(`providers.${descriptor.provider} now runs another agent. Restore it, or start a new agent.`)
      }
      if (config?.noToolsNote) turn.record({ type: 'note', text: config.noToolsNote })
      const hasTools = features.http && !config?.noToolsNote
      const mcpServers = hasTools ? [await this.ourServer()] : []
      const opening = { connection, launch, features, dialect, mcpServers, config, replays, turn }
      const { session, model, notes } = await openSession({ ...opening, signal: turn.signal }, this.saved)
      for (const text of notes) turn.record({ type: 'note', text })
      if (session !== this.saved) this.save(turn, session)
      await turn.sync()
      const project = config?.skipsProjectInstructions ? await projectText(launch, turn) : ''
      const from = dialect?.reportsEachResponseFrom
      return {
        connection,
        sessionId: session.sessionId,
        hasTools,
        canReplay: features.load,
        hasSystemPrompt: features.systemPrompt,
        project,
        model,
        reportsEachResponse: from !== undefined && !isOlder(features.version ?? from, from),
        readResponses: config?.readResponses,
      }
    })
  }

  private async ourServer(): Promise<McpServer> {
    const { url, token } = await this.tools.serve()
    return { type: 'http', name: TOOL_SERVER_NAME, url, headers: [{ name: 'Authorization', value: `Bearer ${token}` }] }
  }

  private save(turn: Turn, session: SavedSession): void {
    turn.record({ type: 'state', state: session })
    this.saved = session
  }

  private async prompt(running: RunningAgent, turn: Turn, held: Held): Promise<Outcome> {
    const { launch, dialect } = this
    const { sessionId, hasTools, hasSystemPrompt, project, model } = running
    const { instructions } = launch
    const told = project === '' ? instructions : `${instructions}\n${hash('sha256', project)}`
    const { messageId } = turn
    const before = this.saved
    const answer = awaitedAnswer(turn)
    const isAnswerRead = answer !== undefined && held.message(answer.id)
    if (isAnswerRead) turn.steers.delivered(answer.id)
    const opening = openingOf(turn, held, isAnswerRead ? undefined : answer)
    const forgotten = held.opening ? undefined : before?.forgotten
    const input = [forgotten, opening.text].filter(Boolean).join('\n\n')
    const hasInstructions = (): boolean => this.saved?.told === told
    // They may have been in the prompt that it has lost.
    const hasLostPrompt = before?.opened === turn.id && !held.opening
    const sendsInstructions = !hasSystemPrompt && (!hasInstructions() || hasLostPrompt)
    const seed = seedToSend(launch, turn, before, held)
    const seededIn = launch.seed && (before?.seededIn ?? turn.id)
    /** For a prompt that the agent drops from its history. */
    const unseeded = seed === undefined ? {} : { seededIn: undefined }
    const preface = [
      seed?.text,
      ...(sendsInstructions ? [instructions, project, launch.descriptor.persona] : []),
      this.tools.outputInstructions(hasTools),
    ].filter(Boolean)
    const texts =
      preface.length > 0 || COMMAND_PREFIX.test(input)
        ? [[...preface, held.opening ? '' : MESSAGE_FOLLOWS].join('\n\n'), input]
        : [input]
    const ourTools = (): string[] => this.served().map(({ name }) => name)
    let unconfirmed = opening.ids
    const confirm = (): void => {
      for (const id of unconfirmed) turn.steers.delivered(id)
      unconfirmed = []
    }
    const onPromptReceived = (): void => {
      confirm()
      if (!hasInstructions() || this.saved?.forgotten !== undefined || this.saved?.seededIn !== seededIn)
        this.save(turn, { ...this.saved, sessionId, told, seededIn, forgotten: undefined })
    }
    const hasOutput = (): boolean => this.tools.hasOutput
    const sessionCost = this.saved?.cost
    const child = { launch, dialect, scope: liveScope(launch, () => turn), longCalls: this.longCalls }
    const prompt = new Prompt({ ...running, ...child, ourTools, hasOutput, onPromptReceived, sessionCost }, turn)
    this.listener = prompt
    if (model !== undefined) turn.runsOn(model)
    turn.step()
    if (opening.isMessageRead && messageId) turn.steers.delivered(messageId)
    // It has a history now, which a failure to load it must not pass over.
    if (opening.isMessageRead || held.opening) this.saved = { ...this.saved, sessionId, told: this.saved?.told ?? '' }
    const openedAt = (before?.opened === turn.id && before.openedAt) || Date.now()
    this.save(turn, {
      ...this.saved,
      sessionId,
      sent: answer?.id ?? messageId,
      opened: turn.id,
      forgotten,
      openedAt,
    })
    await turn.sync()
    const keepIfForgotten = (error: unknown): never => {
      if (dialect?.forgetsFailed && running.connection.isOpen() && prompt.recorder.isInFirstResponse) {
        this.save(turn, { ...this.saved, ...unseeded, sessionId, told: before?.told, forgotten: input })
        confirm()
      }
      throw error
    }
    const sending = prompt.send(texts, [...(seed?.files ?? []), ...opening.files]).catch(keepIfForgotten)
    const outcome = await sending.finally(() => {
      const { sessionCost: cost = sessionCost } = prompt.usage
      if (cost !== sessionCost) this.save(turn, { ...this.saved, sessionId, cost })
    })
    // Under ACP an agent forgets a prompt that it refused, so the instructions must be sent again.
    if ((sendsInstructions || seed !== undefined) && outcome.stopReason === 'refusal')
      this.save(turn, { ...this.saved, ...unseeded, sessionId, ...(sendsInstructions && { told: '' }) })
    return this.tools.endTurn(outcome, prompt.recorder.answer)
  }
}
