// Sends one prompt to an ACP agent, answers its permission requests, and works out the outcome.

import type { ContentBlock, RequestPermissionRequest, RequestPermissionResponse } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import type { Scope } from '../policy.ts'
import { passUp } from '../subprocess/pass-up.ts'
import type { AgentConnection, SessionListener } from './connection.ts'
import type { Dialect } from './dialect.ts'
import type { LongCalls } from './long-calls.ts'
import { grantsNeeded, permissionResponse, whyNotAllowed } from './permission.ts'
import { TurnRecorder } from './recorder.ts'
import type { AgentToolCall } from './tool-call.ts'
import { PromptUsage, reportedUsage, type UsageSource } from './usage.ts'

/** How long an agent may take to obey session/cancel before its process is ended. */
const CANCEL_MS = 3000

const promptReply = z.object({ stopReason: z.string(), usage: reportedUsage.optional().catch(undefined) })

export interface PromptContext extends UsageSource {
  connection: AgentConnection
  launch: Launch
  dialect?: Dialect
  /** Has the child's grants as they are at each use. */
  scope: Scope
  longCalls: LongCalls
  reportsEachResponse: boolean
  ourTools(): string[]
  /** Whether structured output was submitted. Then the turn needs no final text. */
  hasOutput(): boolean
  /** Called on every sign that the agent has received the prompt. */
  onPromptReceived(): void
}

const SIGNS_OF_WORK = ['agent_message_chunk', 'agent_thought_chunk', 'tool_call', 'tool_call_update', 'usage_update']

/** One session/prompt, from its sending to its stop reason. */
export class Prompt implements SessionListener {
  readonly recorder: TurnRecorder
  readonly usage: PromptUsage
  /** Carries an error out of a listener, such as a failed write to the log. The SDK would swallow it. */
  private readonly listenerError = deferred<unknown>()

  constructor(
    private readonly session: PromptContext,
    private readonly turn: Turn,
  ) {
    this.recorder = new TurnRecorder(turn, { ...session, cwd: session.launch.descriptor.cwd })
    this.usage = new PromptUsage(turn, session)
  }

  update({ sessionId, update }: Parameters<SessionListener['update']>[0]): void {
    if (sessionId !== this.session.sessionId) return this.turn.progress()
    try {
      if (SIGNS_OF_WORK.includes(update.sessionUpdate)) this.session.onPromptReceived()
      this.recorder.update(update)
      if (update.sessionUpdate === 'usage_update') this.usage.onUpdate(update)
      if (update.sessionUpdate === 'usage_update' || update.sessionUpdate === 'tool_call') this.usage.catchUp()
    } catch (error) {
      this.listenerError.resolve(error)
    }
  }

  async permission({ toolCall, options }: RequestPermissionRequest): Promise<RequestPermissionResponse> {
    try {
      this.session.onPromptReceived()
      const call = this.recorder.onPermissionRequest(toolCall)
      this.usage.catchUp()
      const why = this.turn.signal.aborted ? undefined : await this.whyNot(call)
      await this.turn.sync()
      if (this.turn.signal.aborted) return { outcome: { outcome: 'cancelled' } }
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

  async send(texts: string[], files: Attachment[] = []): Promise<Outcome> {
    const { connection, sessionId } = this.session
    const { signal } = this.turn
    signal.throwIfAborted()
    const prompt = [
      ...texts.map((text): ContentBlock => ({ type: 'text', text })),
      ...files.map(({ mediaType, data }): ContentBlock => ({ type: 'image', mimeType: mediaType, data })),
    ]
    const replied = connection.request('session/prompt', { sessionId, prompt }, promptReply)
    const finished = replied.catch(() => undefined).then(() => true)
    let killed: Promise<unknown> | undefined
    const kill = (): void => void (killed = connection.kill())
    const cancel = (): void => {
      if (this.session.dialect?.forgetsCancelled) return kill()
      connection.cancel(sessionId)
      void withTimeout(CANCEL_MS, finished).then((obeyed) => obeyed ?? kill())
    }
    signal.addEventListener('abort', cancel)
    try {
      await Promise.race([finished, this.listenerError.promise.then((error) => Promise.reject(error))])
      // An agent may state no usage for a prompt that failed or was cancelled.
      const counted = { usage: { input_tokens: this.recorder.tokens, output_tokens: 0 } }
      await this.usage.end((await replied.catch(() => undefined))?.usage ?? counted, connection.isOpen())
      const { stopReason } = await replied
      if (stopReason !== 'cancelled') this.session.onPromptReceived()
      return stopReason === 'end_turn' && this.usage.cutOff ? { stopReason: 'max-tokens' } : this.outcomeOf(stopReason)
    } finally {
      signal.removeEventListener('abort', cancel)
      // An agent can still answer while it is being ended, and the next turn must not go to that process.
      await killed
      this.recorder.end()
    }
  }

  /** May wait for the parent's answer, or for a person's. */
  private async whyNot(call: AgentToolCall): Promise<string | undefined> {
    const { dialect, scope, longCalls } = this.session
    const { requestAccess, signal } = this.turn
    const ours = call.ourToolName(this.session.ourTools())
    if (ours !== undefined) return longCalls.beforePermitting(ours, signal).then(() => undefined)
    if (dialect?.harmlessTools?.includes(call.toolName(dialect.titlesAreNames))) return undefined
    try {
      if (requestAccess && scope.mayAsk)
        for (const { access, reason } of grantsNeeded(call, scope)) await passUp(requestAccess, access, reason, signal)
    } catch (error) {
      return `${call.title}: ${messageOf(error)}`
    }
    return whyNotAllowed(call, scope)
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
