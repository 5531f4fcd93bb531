import { resolve } from 'node:path'
import type { ContentChunk, SessionUpdate, ToolCallUpdate } from '@agentclientprotocol/sdk'
import { type Part, textOf } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { Call, WRITES } from './call.ts'
import type { Dialect } from './dialect.ts'

const DENIAL_CHARS = 600

function resultText({ content, rawOutput }: ToolCallUpdate): string {
  const texts = (content ?? []).flatMap((block) => {
    if (block.type === 'diff') return `Changed ${block.path}`
    return block.type === 'content' && block.content.type === 'text' ? block.content.text : []
  })
  if (texts.length > 0) return texts.join('\n')
  return typeof rawOutput === 'string' ? rawOutput : (JSON.stringify(rawOutput) ?? '')
}

/** Turns the updates of one prompt into facts of the log. */
export class Transcript {
  /** The last text that the agent wrote. */
  answer = ''
  /** What is amiss if the turn ends now. */
  unfinished: string | undefined = 'gave no answer'
  /** The tokens of the requests so far, input and output in one, where the agent marks its replies. */
  tokens = 0
  private readonly calls = new Map<string, Call>()
  private readonly logged = new Set<Call>()
  private readonly finished = new Set<string>()
  private parts: Part[] = []
  private messageId?: string | null
  private awaitsModel = false
  private replies = 0

  constructor(
    private readonly turn: Turn,
    private readonly agent: { cwd: string; dialect?: Dialect; ourTools(): string[] },
  ) {}

  update(update: SessionUpdate): void {
    this.turn.progress()
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        return this.chunk('text', update)
      case 'agent_thought_chunk':
        return this.chunk('reasoning', update)
      case 'tool_call':
        return this.toolUpdate(update)
      case 'tool_call_update':
        // An agent may add to a call after its result, which makes no second call.
        return this.finished.has(update.toolCallId) ? undefined : this.toolUpdate(update)
      case 'usage_update':
        return this.replyEnded(update.used)
      default:
    }
  }

  /** The call that a permission request is about. */
  asked(update: ToolCallUpdate): Call {
    const call = this.callOf(update, true)
    this.log(call)
    return call
  }

  denied({ kind }: Call, why: string): void {
    this.turn.record({ type: 'denied', what: ellipsize(oneLine(`${kind} ${why}`), DENIAL_CHARS) })
  }

  /** Logs what is still open. */
  end(): void {
    this.flush()
    for (const call of this.calls.values()) this.result(call, 'The turn ended before this call did.', true)
  }

  private chunk(type: 'text' | 'reasoning', { content, messageId, _meta }: ContentChunk): void {
    if (content.type !== 'text') return
    this.modelSpoke()
    // Gemini starts a reply over after a broken stream.
    if (_meta?.reset === true) this.parts = []
    if (type === 'text') {
      if (messageId !== this.messageId && textOf(this.parts) !== '') this.flush()
      this.messageId = messageId
      this.turn.progress(content.text)
      if (content.text.trim()) this.unfinished = this.agent.dialect?.marksReplies ? 'broke off in mid-reply' : undefined
    }
    const last = this.parts.at(-1)
    if (last?.type === type) last.text += content.text
    else this.parts.push({ type, text: content.text })
  }

  /** The protocol does not show model requests: the first word after tool results stands for one. */
  private modelSpoke(): void {
    if (!this.awaitsModel || this.agent.dialect?.marksReplies) return
    this.awaitsModel = false
    this.turn.step()
  }

  private replyEnded(tokens: number): void {
    if (!this.agent.dialect?.marksReplies) return
    // Not by its tool calls: Gemini shows none for a tool that it lacks.
    if (this.replies++ > 0) this.turn.step()
    this.tokens += tokens
    if (textOf(this.parts).trim()) this.unfinished = undefined
    this.flush()
  }

  private callOf(update: ToolCallUpdate, asking: boolean): Call {
    let call = this.calls.get(update.toolCallId)
    if (!call) {
      this.modelSpoke()
      call = new Call(update.toolCallId)
      this.calls.set(call.id, call)
      this.finished.delete(call.id)
      this.unfinished = 'stopped in the middle of a tool call'
    }
    call.absorb(update, asking)
    return call
  }

  private toolUpdate(update: ToolCallUpdate): void {
    const call = this.callOf(update, false)
    // A pending call may not have its input yet.
    if (update.status === 'in_progress') this.log(call)
    if (update.status !== 'completed' && update.status !== 'failed') return
    const failed = update.status === 'failed'
    const text = resultText(update)
    this.result(call, text, failed)
    if (failed && this.agent.dialect?.ownRefusal.test(text)) this.denied(call, `${call.title}: ${text}`)
    const files = [...new Set([...call.paths].map((path) => resolve(this.agent.cwd, path)))]
    if (!failed && WRITES.includes(call.kind) && files.length > 0) this.turn.record({ type: 'changed', files })
    this.unfinished = `gave no answer after a tool call${failed ? ' that failed or was refused' : ''}`
    this.awaitsModel = this.calls.size === 0
  }

  private nameOf(call: Call): string {
    return call.ours(this.agent.ourTools()) ?? call.toolName(this.agent.dialect?.titlesAreNames)
  }

  private log(call: Call): void {
    if (this.logged.has(call)) return
    this.logged.add(call)
    const input = JSON.stringify(call.input ?? { title: call.title })
    this.parts.push({ type: 'tool-call', id: call.id, name: this.nameOf(call), input })
    this.flush()
  }

  private result(call: Call, text: string, isError: boolean): void {
    this.log(call)
    this.calls.delete(call.id)
    this.finished.add(call.id)
    this.turn.record({ type: 'tool-result', id: call.id, name: this.nameOf(call), text, ...(isError && { isError }) })
  }

  private flush(): void {
    const { parts } = this
    if (parts.length === 0) return
    this.parts = []
    this.answer = textOf(parts) || this.answer
    this.turn.record({ type: 'assistant', parts })
  }
}
