import type { RequestPermissionRequest, RequestPermissionResponse } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { deferred } from '../../runtime/util/deferred.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import { type Usage, usageOf } from '../../runtime/contract/notice.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { withTimeout } from '../timing.ts'
import type { Connection, Listener } from './connection.ts'
import type { Account, Dialect, Tuning } from './dialect.ts'
import { choose, whyNot } from './permission.ts'
import { Transcript } from './transcript.ts'

/** How long an agent may take to obey session/cancel before its process is ended. */
const CANCEL_MS = 3000

const tokens = z
  .int()
  .nonnegative()
  .nullish()
  .transform((count) => count ?? 0)
const statedUsage = z
  .object({
    inputTokens: tokens,
    outputTokens: tokens,
    totalTokens: tokens,
    thoughtTokens: tokens,
    cachedReadTokens: tokens,
    cachedWriteTokens: tokens,
  })
  .transform((given): Usage => {
    // Gemini counts cached tokens within the input and opencode beside it. Only the total tells which.
    const apart = given.inputTokens + given.cachedReadTokens + given.cachedWriteTokens
    const input = given.totalTokens >= apart + given.outputTokens ? apart : given.inputTokens
    return usageOf(input, given.outputTokens + given.thoughtTokens, given.cachedReadTokens)
  })
const reply = z.object({ stopReason: z.string(), usage: statedUsage.optional().catch(undefined) })

export interface Session {
  connection: Connection
  sessionId: string
  launch: Launch
  dialect?: Dialect
  ourTools(): string[]
  /** A value that was handed in needs no last word. */
  hasValue(): boolean
  /** Called at each sign that the agent has the prompt. */
  reached(): void
  account?: Tuning['account']
}

const SIGNS_OF_WORK = ['agent_message_chunk', 'agent_thought_chunk', 'tool_call', 'tool_call_update', 'usage_update']

/** One session/prompt, from its sending to its stop reason. */
export class Prompt implements Listener {
  readonly transcript: Transcript
  /** The SDK swallows what a listener throws, such as a disk that refuses the log. */
  private readonly fault = deferred<unknown>()

  constructor(
    private readonly session: Session,
    private readonly turn: Turn,
  ) {
    this.transcript = new Transcript(turn, { ...session, cwd: session.launch.descriptor.cwd })
  }

  update({ sessionId, update }: Parameters<Listener['update']>[0]): void {
    if (sessionId !== this.session.sessionId) return this.turn.progress()
    try {
      if (SIGNS_OF_WORK.includes(update.sessionUpdate)) this.session.reached()
      this.transcript.update(update)
    } catch (error) {
      this.fault.resolve(error)
    }
  }

  permission({ toolCall, options }: RequestPermissionRequest): RequestPermissionResponse {
    const { launch, dialect } = this.session
    const { descriptor, sandbox, context } = launch
    try {
      this.session.reached()
      const call = this.transcript.asked(toolCall)
      if (this.turn.signal.aborted) return { outcome: { outcome: 'cancelled' } }
      const passes =
        call.ours(this.session.ourTools()) ?? dialect?.harmless?.includes(call.toolName(dialect.titlesAreNames))
      const why = passes ? undefined : whyNot(call, { cwd: descriptor.cwd, sandbox, context })
      const answer = choose(options, why === undefined)
      if (why !== undefined || answer.outcome.outcome === 'cancelled') {
        this.transcript.denied(call, why ?? `${call.title}: the agent offered no way to allow it only once.`)
      }
      return answer
    } catch (error) {
      this.fault.resolve(error)
      return choose(options, false)
    }
  }

  async send(texts: string[]): Promise<Outcome> {
    const { connection, sessionId } = this.session
    const { signal } = this.turn
    signal.throwIfAborted()
    const prompt = texts.map((text) => ({ type: 'text' as const, text }))
    const since = Date.now()
    const replied = connection.request('session/prompt', { sessionId, prompt }, reply)
    const over = replied.catch(() => undefined).then(() => true)
    const cancel = (): void => {
      connection.cancel(sessionId)
      void withTimeout(CANCEL_MS, over).then((obeyed) => obeyed ?? connection.kill())
    }
    signal.addEventListener('abort', cancel)
    try {
      await Promise.race([over, this.fault.promise.then((error) => Promise.reject(error))])
      const account = await this.account(since)
      this.count(account?.usage ?? (await replied.catch(() => undefined))?.usage)
      const { stopReason } = await replied
      if (stopReason !== 'cancelled') this.session.reached()
      return stopReason === 'end_turn' && account?.cutOff ? { stopReason: 'max-tokens' } : this.outcomeOf(stopReason)
    } finally {
      signal.removeEventListener('abort', cancel)
      this.transcript.end()
    }
  }

  private async account(since: number): Promise<Account | undefined> {
    const { account, connection, sessionId } = this.session
    try {
      return connection.isOpen() ? await account?.(sessionId, since) : undefined
    } catch (error) {
      const text = `Its usage may be too low, and its answer cut off: the agent could not be asked (${messageOf(error)}).`
      this.turn.record({ type: 'note', text })
      return undefined
    }
  }

  /** An agent may state no usage for a prompt that failed or was cancelled. */
  private count(usage: Usage = { input_tokens: this.transcript.tokens, output_tokens: 0 }): void {
    if (usage.input_tokens + usage.output_tokens > 0) this.turn.record({ type: 'usage', usage })
  }

  private outcomeOf(reason: string): Outcome {
    const failed = (what: string, fix = 'See its transcript, and try again.'): Outcome => ({
      stopReason: 'error',
      diagnostic: `The agent "${this.session.launch.descriptor.provider}" ${what}. ${fix}`,
    })
    const { unfinished } = this.transcript
    switch (reason) {
      case 'end_turn':
        // Agents say this of a blocked, empty or broken reply too.
        return unfinished === undefined || this.session.hasValue() ? { stopReason: 'completed' } : failed(unfinished)
      case 'max_tokens':
        return this.session.dialect?.maxTokensIsContext
          ? failed('has no room left in its context', 'Start a new agent with a shorter task.')
          : { stopReason: 'max-tokens' }
      case 'max_turn_requests':
        return { stopReason: 'limit' }
      case 'refusal':
        return { stopReason: 'refusal' }
      case 'cancelled':
        return { stopReason: 'aborted' }
      default:
        return failed(`stopped for the unknown reason ${JSON.stringify(reason)}`)
    }
  }
}
