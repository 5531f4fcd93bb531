// Runs one child's turns on an ACP agent.

import type { McpServer } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import type { ChildToolServer, Launch, Outcome, Turn, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { ProgramEnvironment } from '../subprocess/program-environment.ts'
import { type AgentConnection, connect, IDLE_LISTENER, initialize, type SessionListener } from './connection.ts'
import { type AgentConfig, type Dialect, TOOL_SERVER_NAME } from './dialect.ts'
import { dialectOf } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { productOf } from './product.ts'
import { Prompt } from './prompt.ts'
import { openSession, type SavedSession, savedSession } from './session.ts'

const agentData = z.object({ agent: z.string() })

/** Agents treat a prompt that starts with one of these characters as a command, such as /init. */
const COMMAND_PREFIX = /^\s*[/$!]/
const MESSAGE_FOLLOWS = "Your parent's message follows.\n\n"

interface RunningAgent {
  connection: AgentConnection
  session: SavedSession
  hasTools: boolean
  /** The agent got the instructions as a system prompt. */
  hasSystemPrompt: boolean
  fetchReport?: AgentConfig['fetchReport']
}

export function openWorker(launch: Launch, toolServer: ChildToolServer): Worker {
  return new AcpWorker(launch, new ChildTools(launch, toolServer))
}

/** Each child has its own process, because an agent may mix up the MCP servers of its sessions. */
class AcpWorker implements Worker {
  private readonly dialect?: Dialect
  private readonly environment: ProgramEnvironment
  private saved?: SavedSession
  private connection?: AgentConnection
  private running?: RunningAgent
  private listener: SessionListener = IDLE_LISTENER

  constructor(
    private readonly launch: Launch,
    private readonly tools: ChildTools,
  ) {
    this.dialect = dialectOf(agentData.safeParse(launch.descriptor.data).data?.agent)
    this.environment = new ProgramEnvironment(launch)
    this.saved = savedSession.safeParse(launch.state).data
  }

  async run(turn: Turn): Promise<Outcome> {
    this.tools.beginTurn(turn)
    try {
      // Started here and not in `open`: an agent lists our tools only once, and only a turn knows whether it needs
      // `structured_output`.
      if (!this.running?.connection.isOpen()) this.running = await this.start(turn)
      return await this.prompt(this.running, turn)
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

  private start(turn: Turn): Promise<RunningAgent> {
    const { launch, dialect } = this
    const { descriptor, context } = launch
    const program = storedProgram(descriptor, context)
    const command = commandOf(program, productOf(program.command), launch)
    this.running = undefined
    dialect?.checkFolder?.(descriptor.cwd, program, context)
    return withLaunchFiles(context, async (write) => {
      const config = await dialect?.configure({
        launch,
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
      const opening = { connection, launch, features, dialect, mcpServers, signal: turn.signal }
      const session = await openSession(opening, this.saved)
      if (session !== this.saved) this.save(turn, session)
      await turn.sync()
      return { connection, session, hasTools, hasSystemPrompt: features.systemPrompt, fetchReport: config?.fetchReport }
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

  private async prompt(
    { connection, session, hasTools, hasSystemPrompt, fetchReport }: RunningAgent,
    turn: Turn,
  ): Promise<Outcome> {
    const { launch, dialect } = this
    const { sessionId } = session
    const { instructions } = launch
    const { input = '' } = turn
    const hasInstructions = (): boolean => this.saved?.told === instructions
    const sendsInstructions = !hasSystemPrompt && !hasInstructions()
    const preface = [sendsInstructions && instructions, this.tools.outputInstructions(hasTools)].filter(Boolean)
    const texts =
      preface.length > 0 || COMMAND_PREFIX.test(input) ? [[...preface, MESSAGE_FOLLOWS].join('\n\n'), input] : [input]
    const ourTools = (): string[] => this.tools.list().map(({ name }) => name)
    const onPromptReceived = (): void => {
      if (!hasInstructions()) this.save(turn, { sessionId, told: instructions })
    }
    const hasOutput = (): boolean => this.tools.hasOutput
    const prompt = new Prompt(
      { connection, sessionId, launch, dialect, ourTools, hasOutput, onPromptReceived, fetchReport },
      turn,
    )
    this.listener = prompt
    turn.step()
    const outcome = await prompt.send(texts)
    // Under ACP an agent forgets a prompt that it refused, so the instructions must be sent again.
    if (sendsInstructions && outcome.stopReason === 'refusal') this.save(turn, { sessionId, told: '' })
    return this.tools.endTurn(outcome, prompt.recorder.answer)
  }
}
