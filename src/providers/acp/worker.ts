import type { McpServer } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import type { Launch, Outcome, Turn, ChildToolServer, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { type Connection, connect, DEAF, initialize, type Listener } from './connection.ts'
import { type Dialect, SERVER, type Tuning } from './dialect.ts'
import { dialectOf } from './dialects.ts'
import { describeFailure } from './failure.ts'
import { productOf } from './product.ts'
import { Prompt } from './prompt.ts'
import { openSession, type SavedSession, savedSession } from './session.ts'

const agentData = z.object({ agent: z.string() })

/** Agents run a prompt that starts so as a command of their own. */
const COMMAND = /^\s*[/$!]/
const MESSAGE_FOLLOWS = "Your parent's message follows.\n\n"

interface Running {
  connection: Connection
  session: SavedSession
  hasTools: boolean
  /** It got the instructions as a system prompt. */
  instructed: boolean
  account?: Tuning['account']
}

export function openWorker(launch: Launch, toolServer: ChildToolServer): Worker {
  return new AcpWorker(launch, new ChildTools(launch, toolServer))
}

/** One process for one child, since an agent may mix up the MCP servers of its sessions. */
class AcpWorker implements Worker {
  private readonly dialect?: Dialect
  private saved?: SavedSession
  private connection?: Connection
  private running?: Running
  private listener: Listener = DEAF

  constructor(
    private readonly launch: Launch,
    private readonly tools: ChildTools,
  ) {
    this.dialect = dialectOf(agentData.safeParse(launch.descriptor.data).data?.agent)
    this.saved = savedSession.safeParse(launch.state).data
  }

  async run(turn: Turn): Promise<Outcome> {
    this.tools.begin(turn)
    try {
      // Not in `open`: an agent lists our tools once, and only the turn says whether a schema is among them.
      if (!this.running?.connection.isOpen()) this.running = await this.start(turn)
      return await this.prompt(this.running, turn)
    } catch (error) {
      if (!this.running) await this.connection?.kill()
      return { stopReason: 'error', diagnostic: describeFailure(error, this.launch.descriptor.provider, this.dialect) }
    } finally {
      this.listener = DEAF
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.connection?.close(), this.tools.close()])
  }

  private start(turn: Turn): Promise<Running> {
    const { launch, dialect } = this
    const { descriptor, context } = launch
    const program = storedProgram(descriptor, context)
    const command = commandOf(program, productOf(program.command), launch)
    this.running = undefined
    dialect?.checkFolder?.(descriptor.cwd, program, context)
    return withLaunchFiles(context, async (write) => {
      const tuning = await dialect?.tune({
        launch,
        args: command.args,
        env: command.env,
        given: program.env ?? {},
        write,
      })
      const args = [...command.args, ...(tuning?.args ?? [])]
      const env = { ...command.env, ...tuning?.env }
      const connection = connect({ ...command, args, env }, descriptor.cwd, () => this.listener)
      this.connection = connection
      const offer = await initialize(connection, turn.signal)
      if (dialectOf(offer.agent) !== dialect) {
        throw new Error(`providers.${descriptor.provider} now runs another agent. Restore it, or start a new agent.`)
      }
      if (tuning?.withoutTools) turn.record({ type: 'note', text: tuning.withoutTools })
      const hasTools = offer.http && !tuning?.withoutTools
      const mcpServers = hasTools ? [await this.ourServer()] : []
      const opening = { connection, launch, offer, dialect, mcpServers, signal: turn.signal }
      const session = await openSession(opening, this.saved)
      if (session !== this.saved) this.save(turn, session)
      await turn.sync()
      return { connection, session, hasTools, instructed: offer.systemPrompt, account: tuning?.account }
    })
  }

  private async ourServer(): Promise<McpServer> {
    const { url, token } = await this.tools.serve()
    return { type: 'http', name: SERVER, url, headers: [{ name: 'Authorization', value: `Bearer ${token}` }] }
  }

  private save(turn: Turn, session: SavedSession): void {
    turn.record({ type: 'state', state: session })
    this.saved = session
  }

  private async prompt({ connection, session, hasTools, instructed, account }: Running, turn: Turn): Promise<Outcome> {
    const { launch, dialect } = this
    const { sessionId } = session
    const { instructions } = launch
    const { input = '' } = turn
    const told = (): boolean => this.saved?.told === instructions
    const telling = !instructed && !told()
    const preface = [telling && instructions, this.tools.demand(hasTools)].filter(Boolean)
    const texts =
      preface.length > 0 || COMMAND.test(input) ? [[...preface, MESSAGE_FOLLOWS].join('\n\n'), input] : [input]
    const ourTools = (): string[] => this.tools.list().map(({ name }) => name)
    const reached = (): void => {
      if (!told()) this.save(turn, { sessionId, told: instructions })
    }
    const hasValue = (): boolean => this.tools.hasValue
    const prompt = new Prompt({ connection, sessionId, launch, dialect, ourTools, hasValue, reached, account }, turn)
    this.listener = prompt
    turn.step()
    const outcome = await prompt.send(texts)
    // The protocol has an agent forget a prompt that it refused.
    if (telling && outcome.stopReason === 'refusal') this.save(turn, { sessionId, told: '' })
    return this.tools.conclude(outcome, prompt.transcript.answer)
  }
}
