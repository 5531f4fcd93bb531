import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { deferred } from '../../runtime/util/deferred.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Launch, Outcome, Turn, ChildToolServer, Worker } from '../../runtime/contract/provider.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { commandOf, storedProgram } from '../subprocess/program.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { untilAborted } from '../timing.ts'
import { DEFAULT_MODEL, type Harness, startHarness } from './harness.ts'
import { DSH } from './product.ts'
import { Transcript } from './transcript.ts'

const profileData = z.object({ bridged: z.boolean() })
/** Logged once it has taken a prompt. `told` is the instructions that it last heard. */
const savedSession = z.object({ sessionId: z.string(), told: z.string() })
const notification = z.object({ sessionId: z.string(), event: z.unknown().optional(), status: z.string().optional() })

const NO_END: Outcome = {
  stopReason: 'error',
  diagnostic: 'DeepSeek Harness fell idle without ending its turn. Try again; if it repeats, check dsh in a terminal.',
}

export function openWorker(launch: Launch, toolServer: ChildToolServer): Worker {
  return new DshWorker(launch, new ChildTools(launch, toolServer))
}

class DshWorker implements Worker {
  private saved?: z.infer<typeof savedSession>
  private sessionId: string
  private harness?: Harness
  private hear?: (heard: z.infer<typeof notification>) => void

  constructor(
    private readonly launch: Launch,
    private readonly tools: ChildTools,
  ) {
    this.saved = savedSession.safeParse(launch.state).data
    this.sessionId = this.saved?.sessionId ?? randomUUID()
  }

  async run(turn: Turn): Promise<Outcome> {
    this.tools.begin(turn)
    try {
      return await this.prompt(this.harness ?? (await this.start(turn.signal)), turn)
    } catch (error) {
      // It has no way to cancel a turn but to stop.
      await this.stop()
      throw error instanceof RpcError
        ? new Error(`DeepSeek Harness refused: ${error.message}. Check its profile and the model.`)
        : error
    } finally {
      this.hear = undefined
    }
  }

  async close(): Promise<void> {
    await this.stop()
    await this.tools.close()
  }

  private async stop(): Promise<void> {
    await this.harness?.close()
    this.harness = undefined
  }

  private async start(signal: AbortSignal): Promise<Harness> {
    const { descriptor, context, sandbox } = this.launch
    const command = commandOf(storedProgram(descriptor, context), DSH, this.launch)
    const env = { ...command.env, DSH_PERMISSION_MODE: sandbox === 'full-access' ? 'danger-full-access' : sandbox }
    const harness = await startHarness(
      { ...command, env },
      {
        context,
        cwd: descriptor.cwd,
        model: descriptor.model ?? DEFAULT_MODEL,
        bridged: profileData.parse(descriptor.data).bridged,
        ourTools: await this.tools.serve(),
        notification: (_method, params) => {
          const heard = notification.safeParse(params).data
          if (heard) this.hear?.(heard)
        },
        signal,
      },
    )
    this.harness = harness
    void harness.ended.then(() => {
      if (this.harness === harness) this.harness = undefined
    })
    if (this.saved) await this.resume(harness, signal)
    // An id that a lost process may have used would collide.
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
    const told = this.saved?.told === instructions
    const transcript = new Transcript(turn, descriptor)
    const idle = deferred<Outcome>()
    let running = false
    this.hear = (heard) => {
      turn.progress()
      if (heard.sessionId !== sessionId) return
      if (this.saved?.told !== instructions) {
        this.saved = { sessionId, told: instructions }
        turn.record({ type: 'state', state: this.saved })
      }
      transcript.hear(heard.event)
      if (heard.status === 'idle' && (running || transcript.outcome)) idle.resolve(transcript.outcome ?? NO_END)
      running ||= heard.status === 'running'
    }
    const preface = [told ? undefined : instructions, this.tools.demand(true)].filter(Boolean)
    const texts = [...preface.map((text) => `${text}\n\n`), turn.input ?? '']
    const contentBlocks = texts.map((text) => ({ type: 'text', text }))
    await harness.request('session/prompt', { sessionId, contentBlocks }, turn.signal)
    const gone = harness.ended.then((why) => Promise.reject(why))
    const outcome = await untilAborted(Promise.race([idle.promise, gone]), turn.signal)
    return this.tools.conclude(outcome, transcript.answer)
  }
}
