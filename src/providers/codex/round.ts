// Runs one turn of Codex. A turn of ours takes several such rounds if Codex has to be stopped on the way: it does not
// wait for the answer to a question, and cannot widen the sandbox of a turn that runs.

import { once } from 'node:events'
import * as z from 'zod'
import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Launch, Outcome, ToolResult, Turn } from '../../runtime/contract/provider.ts'
import { REQUEST_ACCESS } from '../../runtime/contract/sandbox.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import { accessToolOf, type Wanted, wantedByPatch, wantedByRequest } from './access.ts'
import type { ThreadListener } from './app-server.ts'
import { charsOf, MAX_INPUT_CHARS, type Prompt } from './prompt.ts'
import { answerUserInput, askParent, type Question, tellParent } from './questions.ts'
import { TurnRecorder } from './recorder.ts'
import { Steering } from './steering.ts'
import type { Thread } from './thread.ts'

/** Shorter than the time that the runtime gives a worker after an abort. */
const INTERRUPT_MS = 7000

/** Codex tells its model that the user aborted the turn. */
const PAUSED_FOR_ANSWER = 'Your work was paused for your question, not cancelled. Go on with your task.'
const PAUSED_FOR_GRANT =
  'Your work was paused to widen your sandbox, not cancelled. That ended any command that was running, and applied no patch that was waiting: repeat what you still need, and go on with your task.'

const withItemId = z.object({ itemId: z.string() })

export class Round implements ThreadListener {
  readonly recorder: TurnRecorder
  private readonly steering: Steering
  private readonly pausing = deferred<undefined>()
  private readonly over = new AbortController()
  private readonly questions: Question[] = []
  /** What `request_access` said of each folder that was granted. */
  private readonly grants: string[] = []
  private readonly reports: Promise<void>[] = []
  private sent: Prompt['sent']

  constructor(
    private readonly launch: Launch,
    private readonly thread: Thread,
    private readonly turn: Turn,
  ) {
    this.steering = new Steering(turn, thread)
    this.recorder = new TurnRecorder(turn, launch, thread.state?.total, {
      received: (ids) => this.receive(ids),
      counted: (total) => thread.save(turn, { begun: true, total }),
      asked: (questions) => {
        this.questions.push(...questions)
        this.pausing.resolve(undefined)
      },
      told: (text) => void this.reports.push(tellParent(launch, text, turn.signal)),
    })
  }

  async run(threadId: string, prompt: Prompt): Promise<Outcome> {
    const { thread } = this
    this.sent = prompt.sent
    thread.listener = this
    try {
      return await this.runToEnd(threadId, prompt)
    } finally {
      this.over.abort()
      this.steering.stop()
      this.markSent(false)
      await Promise.all(this.reports)
    }
  }

  /** What the next round begins with, if our turn goes on. For a question, that takes until the parent answers. */
  async next({ stopReason }: Outcome): Promise<Prompt | undefined> {
    const { launch, turn, questions, grants, recorder } = this
    if (turn.signal.aborted || (stopReason !== 'completed' && stopReason !== 'aborted')) return undefined
    const texts = grants.length > 0 ? [...grants, PAUSED_FOR_GRANT] : []
    if (texts.length === 0 && questions.length === 0)
      return stopReason === 'completed' && recorder.owesResponse ? { texts } : undefined
    recorder.endCalls({ text: 'The turn was paused before this call had a result.', isError: true })
    if (questions.length === 0) return { texts }
    const answer = await askParent(launch, questions, turn.signal)
    if (turn.signal.aborted) await this.thread.server.stopOrKill(INTERRUPT_MS, this.thread.endCommands())
    return { texts: [...texts, PAUSED_FOR_ANSWER, answer.text], sent: (reached) => answer.sent?.(reached) }
  }

  /** After `request_access` has given `result`. Codex gets none before it has stopped, so no step can lack a grant. */
  async accessDecided(result: ToolResult): Promise<void> {
    if (result.isError || !this.thread.isStale) return
    this.recorder.endCalls(result, REQUEST_ACCESS)
    await this.pauseFor([result.text])
  }

  notification(method: string, params: unknown): void {
    this.recorder.handle(method, params)
  }

  /** Never an approval: Codex would run what we approve outside its sandbox. A grant goes into the next round's. */
  async request(method: string, params: unknown): Promise<object | undefined> {
    const { launch, recorder } = this
    if (method === 'item/tool/requestUserInput') return answerUserInput(launch, params, this.signal)
    if (method === 'item/permissions/requestApproval') await this.passUp(() => wantedByRequest(params, this.turn))
    if (method === 'item/fileChange/requestApproval')
      await this.passUp(() => wantedByPatch(launch, recorder.filesOf(withItemId.parse(params).itemId)))
    return undefined
  }

  private get signal(): AbortSignal {
    return AbortSignal.any([this.turn.signal, this.over.signal])
  }

  private async runToEnd(threadId: string, prompt: Prompt): Promise<Outcome> {
    const { turn, recorder } = this
    const { server } = this.thread
    const { rpc } = server
    const ended = this.start(threadId, prompt).then(() =>
      Promise.race([recorder.ended.promise, rpc.ended.then((cause) => Promise.reject(cause))]),
    )
    void recorder.started.promise.then((turnId) => this.steering.start(threadId, turnId))
    let failure: { cause: unknown } | undefined
    const failed = recorder.failed.promise.then((cause) => void (failure = { cause }))
    const stopping = untilAborted(this.pausing.promise, turn.signal).catch(() => undefined)

    const outcome = await Promise.race([ended, stopping, failed])
    if (outcome) return outcome
    this.steering.stop()
    // Codex rejects the interrupt if the turn has just ended by itself.
    recorder.started.promise.then((turnId) => rpc.request('turn/interrupt', { threadId, turnId })).catch(() => {})
    // An interrupt leaves the turn's commands running, which suits only a pause.
    const clean = (): unknown => (turn.signal.aborted || failure) && this.thread.endCommands()
    await server.stopOrKill(INTERRUPT_MS, ended.then(clean, clean))
    if (failure) throw failure.cause
    return turn.signal.aborted ? { stopReason: 'aborted' } : ended
  }

  private async start(threadId: string, prompt: Prompt): Promise<void> {
    const { thread, turn } = this
    const { ids = [], opens, texts, files } = prompt
    const { rpc } = thread.server
    const isTooLong = charsOf(texts) > MAX_INPUT_CHARS
    if (isTooLong) {
      const content = [{ type: 'input_text', text: texts.join('\n\n') }]
      await rpc.request('thread/inject_items', { threadId, items: [{ type: 'message', role: 'user', content }] })
      thread.save(turn, { injected: opens ? [...ids, turn.id] : ids })
      this.receive(ids)
    }
    const message = await this.steering.messageWith(isTooLong ? { texts: [], files } : prompt)
    await rpc.request('turn/start', { threadId, ...message, effort: thread.level })
  }

  private receive(ids: MessageId[]): void {
    this.markSent(true)
    this.thread.confirm(this.turn, ids)
  }

  private markSent(reached: boolean): void {
    this.sent?.(reached)
    this.sent = undefined
  }

  private async passUp(read: () => Wanted[]): Promise<void> {
    const tool = accessToolOf(this.launch, this.thread, this.turn)
    if (!tool) return
    const granted: string[] = []
    for (const wanted of read()) {
      const { text, isError } = await tool.call(wanted, { signal: this.signal })
      if (!isError) granted.push(text)
    }
    if (granted.length > 0) await this.pauseFor(granted)
  }

  private async pauseFor(grants: string[]): Promise<void> {
    this.grants.push(...grants)
    this.pausing.resolve(undefined)
    if (!this.over.signal.aborted) await once(this.over.signal, 'abort')
  }
}
