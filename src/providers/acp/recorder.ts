import { resolve } from 'node:path'
import type { ContentChunk, SessionUpdate, ToolCallUpdate } from '@agentclientprotocol/sdk'
import { type Part, textOf } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import { MAX_RECORD_CHARS, PART_BYTES } from '../../runtime/contract/response-limits.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Dialect } from './dialect.ts'
import { AgentToolCall, WRITING_KINDS } from './tool-call.ts'

const DENIAL_CHARS = 600

function resultText({ content, rawOutput }: ToolCallUpdate): string {
  const texts = (content ?? []).flatMap((block) => {
    if (block.type === 'diff') return `Changed ${block.path}`
    return block.type === 'content' && block.content.type === 'text' ? block.content.text : []
  })
  if (texts.length > 0) return texts.join('\n')
  return typeof rawOutput === 'string' ? rawOutput : (JSON.stringify(rawOutput) ?? '')
}

/** Records the updates of one prompt in our log. */
export class TurnRecorder {
  /** The last text that the agent wrote. */
  answer = ''
  /**
   * What would be wrong if the turn ended now, as words that complete "The agent …". Undefined once it has answered.
   */
  unfinished: string | undefined = 'gave no answer'
  /** The input and output tokens of the requests so far. Counted only with `reportsEachResponse`. */
  tokens = 0
  private readonly calls = new Map<string, AgentToolCall>()
  private readonly logged = new Set<AgentToolCall>()
  private readonly finished = new Set<string>()
  private parts: Part[] = []
  private bufferedChars = 0
  private messageId?: string | null
  private awaitsModel = false
  private responses = 0

  constructor(
    private readonly turn: Turn,
    private readonly agent: { cwd: string; dialect?: Dialect; reportsEachResponse: boolean; ourTools(): string[] },
  ) {}

  get isInFirstResponse(): boolean {
    return this.responses === 0 && this.logged.size === 0
  }

  update(update: SessionUpdate): void {
    this.turn.progress()
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        return this.onChunk('text', update)
      case 'agent_thought_chunk':
        return this.onChunk('reasoning', update)
      case 'tool_call':
        return this.onToolUpdate(update)
      case 'tool_call_update':
        // An agent may update a call after its result. That must not be logged as a second call.
        return this.finished.has(update.toolCallId) ? undefined : this.onToolUpdate(update)
      case 'usage_update':
        return this.onResponseEnd(update.used)
      // Not logged: these describe the session, repeat our input, or need features that we do not ask for.
      case 'user_message_chunk':
      case 'plan':
      case 'plan_update':
      case 'plan_removed':
      case 'notice':
      case 'available_commands_update':
      case 'config_option_update':
      case 'current_mode_update':
      case 'session_info_update':
      case 'session_message':
      case 'session_message_chunk':
      case 'subagent_update':
      case 'compaction_update':
      case 'compaction_summary_chunk':
    }
  }

  /** Logs and returns the call that a permission request is about. */
  onPermissionRequest(update: ToolCallUpdate): AgentToolCall {
    const call = this.callOf(update, true)
    this.recordCall(call)
    return call
  }

  denied({ kind }: AgentToolCall, why: string): void {
    this.turn.record({ type: 'denied', what: ellipsize(oneLine(`${kind} ${why}`), DENIAL_CHARS) })
  }

  /** Logs the buffered text, and an error result for each call that has not finished. */
  end(): void {
    this.flush()
    for (const call of this.calls.values()) this.recordResult(call, 'The turn ended before this call did.', true)
  }

  private onChunk(type: 'text' | 'reasoning', { content, messageId, _meta }: ContentChunk): void {
    if (content.type !== 'text') return
    this.countStep()
    // Gemini starts a response again from the beginning after a broken stream.
    if (_meta?.reset === true) {
      this.parts = []
      this.bufferedChars = 0
      this.turn.live.dropText()
    }
    if (type === 'text') {
      if (messageId !== this.messageId && textOf(this.parts) !== '') this.flush()
      this.messageId = messageId
      this.turn.progress(content.text)
      if (content.text.trim()) this.unfinished = this.agent.reportsEachResponse ? 'broke off in mid-reply' : undefined
    }
    const last = this.parts.at(-1)
    if (last?.type === type) last.text += content.text
    else this.parts.push({ type, text: content.text })
    // Reasoning reaches the runtime only as a record, and the runtime stops a response that is too long.
    this.bufferedChars += content.text.length
    if (this.bufferedChars + this.parts.length * PART_BYTES > MAX_RECORD_CHARS) this.flush()
  }

  /** ACP does not announce model requests, so the first output after tool results counts as one. */
  private countStep(): void {
    if (!this.awaitsModel || this.agent.reportsEachResponse) return
    this.awaitsModel = false
    this.turn.step()
  }

  private onResponseEnd(tokens: number): void {
    if (!this.agent.reportsEachResponse) return
    // Steps are counted by responses and not by tool calls: Gemini reports no call to a tool that it does not have.
    if (this.responses++ > 0) this.turn.step()
    this.tokens += tokens
    if (textOf(this.parts).trim()) this.unfinished = undefined
    this.flush()
  }

  private callOf(update: ToolCallUpdate, isPermissionRequest: boolean): AgentToolCall {
    let call = this.calls.get(update.toolCallId)
    if (!call) {
      this.countStep()
      call = new AgentToolCall(update.toolCallId)
      this.calls.set(call.id, call)
      this.finished.delete(call.id)
      this.unfinished = 'stopped in the middle of a tool call'
    }
    call.merge(update, isPermissionRequest)
    return call
  }

  private onToolUpdate(update: ToolCallUpdate): void {
    const call = this.callOf(update, false)
    // A pending call may not have its input yet.
    if (update.status === 'in_progress') this.recordCall(call)
    // An update's content replaces that of the one before.
    if (update.content) this.turn.live.output(call.id, resultText(update), { isWhole: true })
    if (update.status !== 'completed' && update.status !== 'failed') return
    const failed = update.status === 'failed'
    const text = resultText(update)
    this.recordResult(call, text, failed)
    if (failed && this.agent.dialect?.ownRefusal.test(text)) this.denied(call, `${call.title}: ${text}`)
    const files = [...new Set([...call.paths].map((path) => resolve(this.agent.cwd, path)))]
    if (!failed && WRITING_KINDS.includes(call.kind) && files.length > 0) this.turn.record({ type: 'changed', files })
    this.unfinished = `gave no answer after a tool call${failed ? ' that failed or was refused' : ''}`
    this.awaitsModel = this.calls.size === 0
  }

  private nameOf(call: AgentToolCall): string {
    return call.ourToolName(this.agent.ourTools()) ?? call.toolName(this.agent.dialect?.titlesAreNames)
  }

  private recordCall(call: AgentToolCall): void {
    if (this.logged.has(call)) return
    this.logged.add(call)
    const input = JSON.stringify(call.input ?? { title: call.title })
    this.parts.push({ type: 'tool-call', id: call.id, name: this.nameOf(call), input })
    this.flush()
  }

  private recordResult(call: AgentToolCall, text: string, isError: boolean): void {
    this.recordCall(call)
    this.calls.delete(call.id)
    this.finished.add(call.id)
    this.turn.record({ type: 'tool-result', id: call.id, name: this.nameOf(call), text, ...(isError && { isError }) })
  }

  private flush(): void {
    const { parts } = this
    if (parts.length === 0) return
    this.parts = []
    this.bufferedChars = 0
    this.answer = textOf(parts) || this.answer
    this.turn.record({ type: 'assistant', parts })
  }
}
