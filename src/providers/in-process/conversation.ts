import type { LanguageModelV3Message, LanguageModelV3ToolResultPart, SharedV3ProviderOptions } from '@ai-sdk/provider'
import type { Entry, EventOf, Part } from '../../runtime/contract/events.ts'
import { type CallPart, parseInput } from './calls.ts'
import { tokensOf } from './clip.ts'
import { Essentials } from './compaction/essentials.ts'

type Assistant = EventOf<'assistant'>
type Result = EventOf<'tool-result'>
type AssistantContent = Extract<LanguageModelV3Message, { role: 'assistant' }>['content']

/** The latest response of the open turn, and what has come of its calls. */
export interface Step {
  parts: Part[]
  calls: CallPart[]
  results: Map<string, Result>
}

/** What a role, an id and a tool's name add to a text. */
const FRAMING_TOKENS = 20
const NO_REPLY = '(The turn ended here without a reply.)'

export function outcomeUnknown({ id, name }: CallPart): Result {
  const text =
    'Outcome unknown: the runtime stopped during this call, so it may or may not have taken effect. Check before you repeat it.'
  return { type: 'tool-result', id, name, text, isError: true }
}

/**
 * Turns entries into messages that every API accepts. It depends on nothing but the entries and the
 * model's name, so a warm child, a resumed one and a fork all send the same bytes.
 */
export class Conversation {
  step: Step | undefined
  /** The last compaction, if any, and what has come since. */
  entries: Entry[] = []
  /** An estimate of the size of `messages()`. */
  tokens = 0
  readonly essentials = new Essentials()
  readonly #model: string
  #messages: LanguageModelV3Message[] = []
  /** The calls whose results are not yet in `#messages`, each with the id that it was sent under. */
  #open = new Map<CallPart, string>()
  #renamed = 0

  constructor(model: string, entries: readonly Entry[]) {
    this.#model = model
    for (const entry of entries) this.add(entry)
  }

  add(entry: Entry): void {
    if (entry.type === 'input') this.essentials.add(entry)
    if (entry.type === 'compacted') this.#clear()
    this.#append(entry)
  }

  /** Stops sending earlier reasoning, by treating past responses as another model's. False if there were none. */
  dropReasoning(): boolean {
    const { entries } = this
    if (!entries.some((entry) => entry.type === 'assistant' && entry.model === this.#model)) return false
    this.#clear()
    for (const entry of entries) this.#append(entry.type === 'assistant' ? { ...entry, model: undefined } : entry)
    return true
  }

  messages(): readonly LanguageModelV3Message[] {
    this.#closeCalls()
    return this.#messages
  }

  #clear(): void {
    this.entries = []
    this.tokens = 0
    this.#messages = []
    this.#open = new Map()
  }

  #append(entry: Entry): void {
    this.entries.push(entry)
    for (const text of textsOf(entry)) this.tokens += FRAMING_TOKENS + tokensOf(text)
    if (entry.type === 'tool-result') {
      this.step?.results.set(entry.id, entry)
      return
    }
    this.#closeCalls()
    if (entry.type === 'assistant') this.#addAssistant(entry)
    else this.#addInput(entry.type === 'compacted' ? entry.summary : entry.text)
  }

  #addInput(text: string): void {
    const last = this.#messages.at(-1)
    // Many chat templates insist that the roles alternate.
    if (last && last.role !== 'assistant') {
      this.#messages.push({ role: 'assistant', content: [{ type: 'text', text: NO_REPLY }] })
    }
    this.#messages.push({ role: 'user', content: [{ type: 'text', text: sendable(text) }] })
    this.step = undefined
  }

  #addAssistant({ parts, model }: Assistant): void {
    const own = model === this.#model
    const content: AssistantContent = []
    for (const part of parts) {
      const providerOptions = own ? (part.metadata as SharedV3ProviderOptions | undefined) : undefined
      if (part.type === 'tool-call') {
        // Another model's ids may break this API's rules. Nine letters and digits suit them all.
        const toolCallId = own ? part.id : `c${String(this.#renamed++).padStart(8, '0')}`
        const input = parseInput(part.input).value ?? { malformed_arguments: sendable(part.input) }
        content.push({ type: 'tool-call', toolCallId, toolName: sendableName(part.name), input, providerOptions })
        this.#open.set(part, toolCallId)
      } else if (part.type === 'reasoning') {
        if (own) content.push({ type: 'reasoning', text: part.text, providerOptions })
      } else if (part.text.trim() !== '') {
        content.push({ type: 'text', text: sendable(part.text), providerOptions })
      }
    }
    // Anthropic and OpenAI reject reasoning that leads to nothing.
    while (content.at(-1)?.type === 'reasoning') content.pop()
    if (content.length > 0) this.#messages.push({ role: 'assistant', content })
    this.step = { parts, calls: [...this.#open.keys()], results: new Map() }
  }

  /** Results are logged as they finish, but Gemini pairs them with their calls by position. */
  #closeCalls(): void {
    if (this.#open.size === 0) return
    const content = [...this.#open].map(([call, toolCallId]): LanguageModelV3ToolResultPart => {
      const { text, isError } = this.step?.results.get(call.id) ?? outcomeUnknown(call)
      const output = { type: isError ? 'error-text' : 'text', value: sendable(text) } as const
      return { type: 'tool-result', toolCallId, toolName: sendableName(call.name), output }
    })
    this.#messages.push({ role: 'tool', content })
    this.#open = new Map()
  }
}

function textsOf(entry: Entry): string[] {
  if (entry.type === 'assistant') return entry.parts.map((part) => (part.type === 'tool-call' ? part.input : part.text))
  return [entry.type === 'compacted' ? entry.summary : entry.text]
}

/** APIs reject blank text, and would do so on every later request too. */
function sendable(text: string): string {
  return text.trim() === '' ? '(empty)' : text
}

function sendableName(name: string): string {
  return name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed'
}
