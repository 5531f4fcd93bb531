// Runs one child's turns as a thread of a Codex app server.

import * as z from 'zod'
import { describeIssues, messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { ChildToolServer, Errand, Launch, Outcome, Tool, Turn, Worker } from '../../runtime/contract/provider.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { finishingRule } from '../in-process/structured-output.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { openingOf } from '../subprocess/go-on.ts'
import { endLeftovers } from '../subprocess/leftovers.ts'
import { LentShell } from '../subprocess/lent-shell.ts'
import { recordDenied, whyRulesWouldBeLost } from '../subprocess/lost-rules.ts'
import { commandOf, leastRights, storedProgram } from '../subprocess/program.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { checkVersion } from '../subprocess/version.ts'
import { accessToolOf } from './access.ts'
import { AppServer, type AppServerPool } from './app-server.ts'
import { CODEX, MIN_VERSION } from './product.ts'
import type { Prompt } from './prompt.ts'
import { Round } from './round.ts'
import { Thread, threadState } from './thread.ts'
import { isProviderManaged } from './thread-settings.ts'

export async function openWorker(launch: Launch, pool: AppServerPool, toolServer: ChildToolServer): Promise<Worker> {
  if (launch.state && !threadState.safeParse(launch.state).success)
    throw new Refusal('NOT_RESUMABLE', 'Its log names no thread of Codex. Start a new agent.')
  // Depth and sandbox are set per thread, so children that differ in them can share a process.
  const command = commandOf(storedProgram(launch.descriptor, launch.context), CODEX, leastRights(launch))
  await Promise.all([checkVersion(command, CODEX, MIN_VERSION), endLeftovers(launch)])
  const shell = isProviderManaged(launch) ? undefined : new LentShell(launch)
  const worker = new CodexWorker(launch, AppServer.join(pool, command), toolServer, shell?.tools)
  if (!shell) return worker
  return {
    run: (turn) => shell.during(turn, () => worker.run(turn)),
    whyNot: (errand) => worker.whyNot(errand),
    async close() {
      await Promise.all([worker.close(), shell.close()])
    },
  }
}

class CodexWorker implements Worker {
  private readonly tools: ChildTools
  private readonly thread: Thread
  private turn?: Turn
  private round?: Round
  private completed = false

  constructor(
    private readonly launch: Launch,
    private readonly server: AppServer,
    toolServer: ChildToolServer,
    lent: Tool[] | undefined,
  ) {
    const tools: Launch['tools'] = (options) => [...launch.tools(options), ...this.accessTools()]
    this.tools = new ChildTools({ ...launch, tools }, toolServer, lent)
    this.thread = new Thread(launch, server, this.tools)
  }

  async run(turn: Turn): Promise<Outcome> {
    this.turn = turn
    this.tools.beginTurn(turn)
    this.completed = false
    try {
      if (this.thread.model !== undefined) turn.runsOn(this.thread.model)
      const outcome = await this.runRounds(turn)
      this.completed = outcome.stopReason === 'completed'
      return this.tools.endTurn(outcome, outcome.output ?? '')
    } catch (error) {
      return turn.signal.aborted ? { stopReason: 'aborted' } : { stopReason: 'error', diagnostic: diagnosticOf(error) }
    }
  }

  /** Only Codex can tell which files its patterns cover, so any denied path refuses them all. */
  whyNot(errand: Errand): string | undefined {
    const { turn } = this
    const { userConfig } = this.thread
    if (!userConfig || !turn) return undefined
    const deniesPaths = Object.keys(userConfig.deniedPaths).length > 0
    if (!(errand.kind === 'check' ? userConfig.hasDenyRules : deniesPaths)) return undefined
    recordDenied(turn, errand)
    const rule = `The user's Codex configuration denies some ${deniesPaths ? 'paths' : 'commands'}`
    return whyRulesWouldBeLost(errand, rule, this.launch.descriptor)
  }

  async close(): Promise<void> {
    // Keep the process for the next child only if its last turn worked, and if its login is in a file, where we would
    // notice a change.
    await this.server.leave(() => this.thread.unload(), this.completed && this.thread.userConfig?.loginInFile === true)
    await this.thread.cleanUp()
  }

  private async runRounds(turn: Turn): Promise<Outcome> {
    const { launch, thread } = this
    let prompt: Prompt | undefined
    for (;;) {
      const threadId = await this.prepareRound(turn).catch((error) => {
        prompt?.sent?.(false)
        throw error
      })
      this.round = new Round(launch, thread, turn)
      const outcome = await this.round.run(threadId, prompt ?? this.opening(turn))
      prompt = await this.round.next(outcome)
      if (!prompt) return outcome
    }
  }

  /** Returns the thread's id. */
  private async prepareRound(turn: Turn): Promise<string> {
    const { thread } = this
    turn.step()
    turn.signal.throwIfAborted()
    const threadId = await untilAborted(thread.load(turn), turn.signal)
    if (thread.state?.threadId !== threadId) thread.save(turn, { threadId, begun: false, total: undefined })
    await turn.sync()
    turn.signal.throwIfAborted()
    return threadId
  }

  private opening(turn: Turn): Prompt {
    const { thread } = this
    const held = { opening: thread.hasTaken(turn.id), message: (id: string) => thread.hasTaken(id) }
    const { text, files, ids, isMessageRead } = openingOf(turn, held)
    if (isMessageRead && turn.messageId) thread.confirm(turn, [turn.messageId])
    return { ids, opens: !held.opening, texts: [text, finishingRule(turn.output) ?? ''], files }
  }

  private accessTools(): Tool[] {
    const tool = this.turn && accessToolOf(this.launch, this.thread, this.turn)
    if (!tool) return []
    const call: Tool['call'] = async (...given) => {
      const result = await tool.call(...given)
      await this.round?.accessDecided(result)
      return result
    }
    return [{ ...tool, call }]
  }
}

function diagnosticOf(error: unknown): string {
  if (error instanceof Refusal) return error.message
  if (error instanceof RpcError) return `Mend the cause, then send a message to go on. Codex refused: ${error.message}`
  if (error instanceof z.ZodError)
    return `Codex sent what this release cannot read (${describeIssues(error)}). Update both subagent-mcp and Codex.`
  return `${messageOf(error)} Send a message to go on; if this repeats, check that "codex" works in a terminal.`
}
