// Sends one prompt to an ACP agent, answers its permission requests, and works out the outcome.

import type { RequestPermissionRequest, RequestPermissionResponse } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { type Usage, usageOf } from '../../runtime/contract/notice.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../timing.ts'
import type { AgentConnection, SessionListener } from './connection.ts'
import type { AgentConfig, Dialect, PromptReport } from './dialect.ts'
import { permissionResponse, whyNotAllowed } from './permission.ts'
import { TurnRecorder } from './recorder.ts'

/** How long an agent may take to obey session/cancel before its process is ended. */
const CANCEL_MS = 3000

const tokens = z
  .int()
  .nonnegative()
  .nullish()
  .transform((count) => count ?? 0)
const reportedUsage = z
  .object({
    inputTokens: tokens,
    outputTokens: tokens,
    totalTokens: tokens,
    thoughtTokens: tokens,
    cachedReadTokens: tokens,
    cachedWriteTokens: tokens,
  })
  .transform((counts): Usage => {
    // Gemini includes cached tokens in the input count, and opencode does not. Only the total shows which was done.
    const inputWithCache = counts.inputTokens + counts.cachedReadTokens + counts.cachedWriteTokens
    const input = counts.totalTokens >= inputWithCache + counts.outputTokens ? inputWithCache : counts.inputTokens
    return usageOf(input, counts.outputTokens + counts.thoughtTokens, counts.cachedReadTokens)
  })
const promptReply = z.object({ stopReason: z.string(), usage: reportedUsage.optional().catch(undefined) })

export interface PromptContext {
  connection: AgentConnection
  sessionId: string
  launch: Launch
  dialect?: Dialect
  ourTools(): string[]
  /** Whether structured output was submitted. Then the turn needs no final text. */
  hasOutput(): boolean
  /** Called on every sign that the agent has received the prompt. */
  onPromptReceived(): void
  fetchReport?: AgentConfig['fetchReport']
}

const SIGNS_OF_WORK = ['agent_message_chunk', 'agent_thought_chunk', 'tool_call', 'tool_call_update', 'usage_update']

/** One session/prompt, from its sending to its stop reason. */
export class Prompt implements SessionListener {
  readonly recorder: TurnRecorder
  /** Carries an error out of a listener, such as a failed write to the log. The SDK would swallow it. */
  private readonly listenerError = deferred<unknown>()

  constructor(
    private readonly session: PromptContext,
    private readonly turn: Turn,
  ) {
    this.recorder = new TurnRecorder(turn, { ...session, cwd: session.launch.descriptor.cwd })
  }

  update({ sessionId, update }: Parameters<SessionListener['update']>[0]): void {
    if (sessionId !== this.session.sessionId) return this.turn.progress()
    try {
      if (SIGNS_OF_WORK.includes(update.sessionUpdate)) this.session.onPromptReceived()
      this.recorder.update(update)
    } catch (error) {
      this.listenerError.resolve(error)
    }
  }

  permission({ toolCall, options }: RequestPermissionRequest): RequestPermissionResponse {
    const { launch, dialect } = this.session
    const { descriptor, sandbox, context } = launch
    try {
      this.session.onPromptReceived()
      const call = this.recorder.onPermissionRequest(toolCall)
      if (this.turn.signal.aborted) return { outcome: { outcome: 'cancelled' } }
      const isAlwaysAllowed =
        call.ourToolName(this.session.ourTools()) ??
        dialect?.harmlessTools?.includes(call.toolName(dialect.titlesAreNames))
      const why = isAlwaysAllowed ? undefined : whyNotAllowed(call, { cwd: descriptor.cwd, sandbox, context })
      const response = permissionResponse(options, why === undefined)
      if (why !== undefined || response.outcome.outcome === 'cancelled') {
        this.recorder.denied(call, why ?? `${call.title}: the agent offered no way to allow it only once.`)
      }
      return response
    } catch (error) {
      this.listenerError.resolve(error)
      return permissionResponse(options, false)
    }
  }

  async send(texts: string[]): Promise<Outcome> {
    const { connection, sessionId } = this.session
    const { signal } = this.turn
    signal.throwIfAborted()
    const prompt = texts.map((text) => ({ type: 'text' as const, text }))
    const since = Date.now()
    const replied = connection.request('session/prompt', { sessionId, prompt }, promptReply)
    const finished = replied.catch(() => undefined).then(() => true)
    const cancel = (): void => {
      connection.cancel(sessionId)
      void withTimeout(CANCEL_MS, finished).then((obeyed) => obeyed ?? connection.kill())
    }
    signal.addEventListener('abort', cancel)
    try {
      await Promise.race([finished, this.listenerError.promise.then((error) => Promise.reject(error))])
      const report = await this.tryFetchReport(since)
      this.recordUsage(report?.usage ?? (await replied.catch(() => undefined))?.usage)
      const { stopReason } = await replied
      if (stopReason !== 'cancelled') this.session.onPromptReceived()
      return stopReason === 'end_turn' && report?.cutOff ? { stopReason: 'max-tokens' } : this.outcomeOf(stopReason)
    } finally {
      signal.removeEventListener('abort', cancel)
      this.recorder.end()
    }
  }

  private async tryFetchReport(since: number): Promise<PromptReport | undefined> {
    const { fetchReport, connection, sessionId } = this.session
    try {
      return connection.isOpen() ? await fetchReport?.(sessionId, since) : undefined
    } catch (error) {
      const text = `Its usage may be too low, and its answer cut off: the agent could not be asked (${messageOf(error)}).`
      this.turn.record({ type: 'note', text })
      return undefined
    }
  }

  /** An agent may state no usage for a prompt that failed or was cancelled. */
  private recordUsage(usage: Usage = { input_tokens: this.recorder.tokens, output_tokens: 0 }): void {
    if (usage.input_tokens + usage.output_tokens > 0) this.turn.record({ type: 'usage', usage })
  }

  private outcomeOf(reason: string): Outcome {
    const failed = (what: string, fix = 'See its transcript, and try again.'): Outcome => ({
      stopReason: 'error',
      diagnostic: `The agent "${this.session.launch.descriptor.provider}" ${what}. ${fix}`,
    })
    const { unfinished } = this.recorder
    switch (reason) {
      case 'end_turn':
        // Agents also report a blocked, empty or broken response as `end_turn`.
        return unfinished === undefined || this.session.hasOutput() ? { stopReason: 'completed' } : failed(unfinished)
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
      // An open set: an agent may send a reason that the protocol does not define.
      default:
        return failed(`stopped for the unknown reason ${JSON.stringify(reason)}`)
    }
  }
}
