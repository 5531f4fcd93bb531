// Runs one child's turns in its own DeepSeek Harness process.

import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { ChildToolServer, Launch, Outcome, Turn, Worker } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { openingOf } from '../subprocess/go-on.ts'
import { endLeftovers } from '../subprocess/leftovers.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { ProgramEnvironment } from '../subprocess/program-environment.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { seedPrompt } from '../subprocess/seed-prompt.ts'
import { type Harness, startHarness } from './harness.ts'
import { DEFAULT_MODEL, levelsFor } from './model.ts'
import { DSH } from './product.ts'
import { TurnRecorder } from './recorder.ts'
import { sandboxNotes } from './sandbox.ts'

const profileData = z.object({ bridged: z.boolean() })
/** Logged once the session has taken a prompt. `told` is the instructions that it was last sent. */
const savedSession = z.object({ sessionId: z.string(), told: z.string() })
/** Logged before a prompt is sent. */
const openedTurn = z.object({ opened: z.string() })
const notification = z.object({ sessionId: z.string(), event: z.unknown().optional(), status: z.string().optional() })

const IDLE_WITHOUT_END: Outcome = {
  stopReason: 'error',
  diagnostic: 'DeepSeek Harness fell idle without ending its turn. Try again; if it repeats, check dsh in a terminal.',
}

const CUT_OFF: Outcome = {
  stopReason: 'error',
  diagnostic:
    'The runtime stopped during this turn, and DeepSeek Harness cannot go on with a turn. Its transcript shows what it had done.',
}

export async function openWorker(launch: Launch, toolServer: ChildToolServer): Promise<Worker> {
  await endLeftovers(launch)
  return new DshWorker(launch, new ChildTools(launch, toolServer))
}

class DshWorker implements Worker {
  private readonly environment: ProgramEnvironment
  private saved?: z.infer<typeof savedSession>
  private sessionId: string
  private harness?: Harness
  private onNotification?: (update: z.infer<typeof notification>) => void

  constructor(
    private readonly launch: Launch,
    private readonly tools: ChildTools,
  ) {
    this.environment = new ProgramEnvironment(launch)
    this.saved = savedSession.safeParse(launch.state).data
    this.sessionId = this.saved?.sessionId ?? randomUUID()
  }

  async run(turn: Turn): Promise<Outcome> {
    if (turn.resumed && this.mayHaveHad(turn)) return CUT_OFF
    this.tools.beginTurn(turn)
    for (const text of sandboxNotes(this.launch)) turn.record({ type: 'note', text })
    try {
      return await this.prompt(this.harness ?? (await this.start(turn.signal)), turn)
    } catch (error) {
      // It cannot cancel a turn, so the process is stopped.
      await this.stop()
      throw error instanceof RpcError
        ? new Error(`DeepSeek Harness refused: ${error.message}. Check its profile and the model.`)
        : error
    } finally {
      this.onNotification = undefined
    }
  }

  async close(): Promise<void> {
    await this.stop()
    await Promise.all([this.tools.close(), this.environment.close()])
  }

  /** Release 0.1.0 logs only the session, once that has taken a prompt. */
  private mayHaveHad({ id }: Turn): boolean {
    const opened = openedTurn.safeParse(this.launch.state).data?.opened
    return opened === undefined ? this.saved !== undefined : opened === id
  }

  private async stop(): Promise<void> {
    await this.harness?.close()
    this.harness = undefined
  }

  private async start(signal: AbortSignal): Promise<Harness> {
    const { descriptor, context, sandbox } = this.launch
    const command = commandOf(storedProgram(descriptor, context), DSH, this.launch)
    const env = {
      ...this.environment.around(command.env),
      ...(sandbox === 'workspace-write' && this.environment.caches()),
      DSH_PERMISSION_MODE: sandbox === 'full-access' ? 'danger-full-access' : sandbox,
    }
    const harness = await startHarness(
      { ...command, env },
      {
        context,
        cwd: descriptor.cwd,
        model: descriptor.model ?? DEFAULT_MODEL,
        levels: levelsFor(descriptor, command.env),
        bridged: profileData.parse(descriptor.data).bridged,
        ourTools: await this.tools.serve(),
        notification: (_method, params) => {
          const update = notification.safeParse(params).data
          if (update) this.onNotification?.(update)
        },
        signal,
      },
    )
    this.harness = harness
    void harness.ended.then(() => {
      if (this.harness === harness) this.harness = undefined
    })
    if (this.saved) await this.resume(harness, signal)
    // A new id, since a process that died may already have used the old one.
    else this.sessionId = randomUUID()
    return harness
  }

  private async resume(harness: Harness, signal: AbortSignal): Promise<void> {
    const { sessionId } = this
    await harness.request('session/resume', { sessionId }, signal).catch((error) => {
      if (!(error instanceof RpcError)) throw error
      const cause = `DeepSeek Harness could not restore its session ${sessionId}: ${error.message}.`
      throw new Refusal('NOT_RESUMABLE', `${cause} Start a new agent.`)
    })
  }

  private async prompt(harness: Harness, turn: Turn): Promise<Outcome> {
    const { sessionId } = this
    const { descriptor, instructions } = this.launch
    const hasInstructions = this.saved?.told === instructions
    const recorder = new TurnRecorder(turn, descriptor)
    const idle = deferred<Outcome>()
    let running = false
    this.onNotification = (update) => {
      turn.progress()
      if (update.sessionId !== sessionId) return
      if (this.saved?.told !== instructions) {
        this.saved = { sessionId, told: instructions }
        turn.record({ type: 'state', state: { ...this.saved, opened: turn.id } })
      }
      recorder.handle(update.event)
      if (update.status === 'idle' && (running || recorder.outcome)) idle.resolve(recorder.outcome ?? IDLE_WITHOUT_END)
      running ||= update.status === 'running'
    }
    const seed = this.saved || !this.launch.seed ? undefined : seedPrompt(this.launch.seed().entries)
    const preface = [
      seed?.text,
      hasInstructions ? undefined : instructions,
      this.tools.outputInstructions(true),
    ].filter(Boolean)
    const opening = openingOf(turn, { opening: false, message: () => false })
    const texts = [...preface.map((text) => `${text}\n\n`), opening.text]
    const images = [...(seed?.files ?? []), ...opening.files].map(({ path, mediaType, data }) => ({
      type: 'image',
      name: path,
      mediaType,
      data,
    }))
    const contentBlocks = [...texts.map((text) => ({ type: 'text', text })), ...images]
    turn.record({ type: 'state', state: { ...this.saved, opened: turn.id } })
    await turn.sync()
    await harness.request('session/prompt', { sessionId, contentBlocks }, turn.signal)
    const exited = harness.ended.then((why) => Promise.reject(why))
    const outcome = await untilAborted(Promise.race([idle.promise, exited]), turn.signal)
    return this.tools.endTurn(outcome, recorder.answer)
  }
}
