import type { LanguageModelV3Message, LanguageModelV3ToolResultPart, SharedV3ProviderOptions } from '@ai-sdk/provider'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import type { Entry, EventOf, Part, Refused } from '../../runtime/contract/events.ts'
import { OUTCOME_UNKNOWN } from '../../runtime/contract/resumption.ts'
import { type CallPart, parseInput } from './calls.ts'
import { tokensOf } from '../../runtime/util/clip.ts'
import { Essentials } from './compaction/essentials.ts'
import { notShown } from './models/files/attachments.ts'
import { tokensOfFile } from './models/files/file-size.ts'
import { isCommentary } from './models/wire/commentary.ts'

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
export const FRAMING_TOKENS = 20
const NO_REPLY = '(The turn ended here without a reply.)'
const MID_TURN = '(Reading the results.)'
/** Takes the place of a blank text that cannot be left out. */
const SPACER = '…'

export function outcomeUnknown({ id, name }: CallPart): Result {
  return { type: 'tool-result', id, name, text: OUTCOME_UNKNOWN, isError: true }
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
  /** The part of `tokens` that a server may not count: reasoning, which templates leave out, and files. */
  looseTokens = 0
  readonly essentials = new Essentials()
  readonly #model: string
  #messages: LanguageModelV3Message[] = []
  /** The calls whose results are not yet in `#messages`, each with the id that it was sent under. */
  #open = new Map<CallPart, string>()
  #renamed = 0
  #refused = new Set<Attachment>()
  /** The choices of files to leave out that are yet to be tried for this request. */
  #guesses: Attachment[][] | undefined
  /** Whether reasoning was dropped since the last response. */
  #droppedReasoning = false

  constructor(model: string, entries: readonly Entry[]) {
    this.#model = model
    for (const entry of entries) this.add(entry)
  }

  add(entry: Entry): void {
    if (entry.type === 'input') this.essentials.add(entry)
    if (entry.type === 'tool-result' && entry.keep !== undefined)
      this.essentials.add({ type: 'input', text: entry.keep, amends: true, isMidTurn: true })
    if (entry.type === 'compacted') this.#clear()
    if (entry.type === 'assistant') {
      if (entry.refused && entry.model === this.#model) this.#leaveOut(entry.refused)
      this.#droppedReasoning = false
    }
    this.#guesses = undefined
    this.#append(entry)
  }

  /** The entry for the response to `messages()`. It says what those left out, so that a resumed child does the same. */
  responseOf(parts: Part[]): Assistant {
    const files = this.entries.flatMap(filesOf).flatMap((file, index) => (this.#refused.has(file) ? [index] : []))
    const refused = { ...(this.#guesses && { files }), ...(this.#droppedReasoning && { reasoning: true }) }
    return { type: 'assistant', parts, model: this.#model, ...(Object.keys(refused).length > 0 && { refused }) }
  }

  /** Stops sending earlier reasoning, by treating past responses as another model's. False if there were none. */
  dropReasoning(): boolean {
    const { entries } = this
    if (!entries.some((entry) => entry.type === 'assistant' && entry.model === this.#model)) return false
    this.#rebuild(entries.map((entry) => (entry.type === 'assistant' ? { ...entry, model: undefined } : entry)))
    this.#droppedReasoning = true
    return true
  }

  /**
   * Sends a line of text in place of some images and PDFs. An API seldom says which file it refused, so each call tries
   * another choice. False if none is left.
   */
  dropFiles(): boolean {
    const guess = (this.#guesses ??= this.#guessRefused()).shift()
    if (!guess) return false
    this.#refused = new Set(guess)
    this.#rebuild(this.entries)
    return true
  }

  /** The paths of the files that `dropFiles` has left out, for a note. */
  get leftOut(): string {
    return [...new Set([...this.#refused].map(({ path }) => JSON.stringify(path)))].join(', ')
  }

  /** The open turn's latest response with its results, which the model has yet to read. Steers may have come since. */
  get lastStep(): Entry[] {
    const since = this.entries.slice(this.entries.findLastIndex(({ type }) => type === 'assistant'))
    const step = since.filter((entry) => !(entry.type === 'input' && entry.isMidTurn))
    return step[0]?.type === 'assistant' && step.slice(1).every(({ type }) => type === 'tool-result') ? step : []
  }

  /** The entry's images and PDFs, less those that the API refused. */
  shownIn(entry: Entry): Attachment[] {
    return filesOf(entry).filter((file) => !this.#refused.has(file))
  }

  messages(): readonly LanguageModelV3Message[] {
    this.#closeCalls()
    return this.#messages
  }

  #leaveOut({ files = [], reasoning }: Refused): void {
    for (const [index, file] of this.entries.flatMap(filesOf).entries())
      if (files.includes(index)) this.#refused.add(file)
    this.#rebuild(this.entries)
    if (reasoning) this.dropReasoning()
  }

  /** The earlier files come first: an API may refuse only their number or size, and the latest matter most. */
  #guessRefused(): Attachment[][] {
    const { entries } = this
    const start = entries.findLastIndex(({ type }) => type === 'assistant') + 1
    const shown = (some: Entry[]): Attachment[] => some.flatMap((entry) => this.shownIn(entry))
    const groups = [shown(entries.slice(0, start)), shown(entries.slice(start))].filter(({ length }) => length > 0)
    return [...groups, ...(groups.length > 1 ? [groups.flat()] : [])].map((files) => [...this.#refused, ...files])
  }

  #rebuild(entries: readonly Entry[]): void {
    this.#clear()
    for (const entry of entries) this.#append(entry)
  }

  #clear(): void {
    this.entries = []
    this.tokens = 0
    this.looseTokens = 0
    this.#messages = []
    this.#open = new Map()
    this.#renamed = 0
  }

  #append(entry: Entry): void {
    this.entries.push(entry)
    for (const text of textsOf(entry)) this.tokens += FRAMING_TOKENS + tokensOf(text)
    const fileTokens = this.shownIn(entry).reduce((sum, file) => sum + tokensOfFile(file), 0)
    this.tokens += fileTokens
    this.looseTokens += fileTokens + reasoningTokensOf(entry)
    if (entry.type === 'tool-result') {
      this.step?.results.set(entry.id, entry)
      return
    }
    this.#closeCalls()
    if (entry.type === 'assistant') this.#addAssistant(entry)
    else this.#addInput(entry)
  }

  #addInput(entry: Exclude<Entry, Assistant | Result>): void {
    const last = this.#messages.at(-1)
    // Many chat templates insist that the roles alternate.
    if (last && last.role !== 'assistant') {
      const text = entry.type === 'nudge' || (entry.type === 'input' && entry.isMidTurn) ? MID_TURN : NO_REPLY
      this.#messages.push({ role: 'assistant', content: [{ type: 'text', text }] })
    }
    const files = this.shownIn(entry).map((file) => ({ type: 'file', ...fieldsOf(file) }) as const)
    this.#messages.push({ role: 'user', content: [{ type: 'text', text: this.#textOf(entry) }, ...files] })
    this.step = undefined
  }

  #textOf(entry: Exclude<Entry, Assistant>): string {
    const refused = filesOf(entry).filter((file) => this.#refused.has(file))
    const lines = refused.map(({ path }) => notShown(path, "the model's API refused it, or another file"))
    return [sendable(entry.type === 'compacted' ? entry.summary : entry.text), ...lines].join('\n')
  }

  #addAssistant({ parts, model }: Assistant): void {
    const own = model === this.#model
    const content: AssistantContent = []
    let said = 0
    for (const [index, part] of parts.entries()) {
      const providerOptions = own ? (part.metadata as SharedV3ProviderOptions | undefined) : undefined
      if (part.type === 'tool-call') {
        // Another model's ids may break this API's rules. Nine letters and digits suit them all.
        const toolCallId = own ? part.id : `c${String(this.#renamed++).padStart(8, '0')}`
        const input = parseInput(part.input).value ?? { malformed_arguments: sendable(part.input) }
        content.push({ type: 'tool-call', toolCallId, toolName: sendableName(part.name), input, providerOptions })
        this.#open.set(part, toolCallId)
        said = content.length
      } else if (part.type === 'reasoning' && !isCommentary(part)) {
        if (own) content.push({ type: 'reasoning', text: part.text, providerOptions })
      } else if (part.text.trim() !== '') {
        content.push({ type: 'text', text: sendable(part.text), providerOptions })
        said = content.length
      } else if (own && parts.slice(0, index).some(isSigned) && parts.slice(index).some(isSigned)) {
        // Anthropic rejects a blank text, and also thinking blocks that have moved because one was left out.
        content.push({ type: 'text', text: SPACER })
      }
    }
    // Anthropic and OpenAI reject reasoning that leads to nothing.
    content.length = said
    if (content.length > 0) this.#messages.push({ role: 'assistant', content })
    this.step = { parts, calls: [...this.#open.keys()], results: new Map() }
  }

  /** Results are logged as they finish, but Gemini pairs them with their calls by position. */
  #closeCalls(): void {
    if (this.#open.size === 0) return
    const content = [...this.#open].map(([call, toolCallId]): LanguageModelV3ToolResultPart => {
      const output = this.#outputOf(this.step?.results.get(call.id) ?? outcomeUnknown(call))
      return { type: 'tool-result', toolCallId, toolName: sendableName(call.name), output }
    })
    this.#messages.push({ role: 'tool', content })
    this.#open = new Map()
  }

  #outputOf(result: Result): LanguageModelV3ToolResultPart['output'] {
    const text = this.#textOf(result)
    const files = this.shownIn(result).map((file) => ({ type: 'file-data', ...fieldsOf(file) }) as const)
    if (files.length > 0) return { type: 'content', value: [{ type: 'text', text }, ...files] }
    return { type: result.isError ? 'error-text' : 'text', value: text }
  }
}

export function filesOf(entry: Entry): Attachment[] {
  return ('files' in entry && entry.files) || []
}

function fieldsOf({ path, mediaType, data }: Attachment): { filename: string; mediaType: string; data: string } {
  return { filename: path, mediaType, data }
}

function isSigned(part: Part): boolean {
  return part.type === 'reasoning' && part.metadata?.anthropic !== undefined
}

function reasoningTokensOf(entry: Entry): number {
  const parts = entry.type === 'assistant' ? entry.parts : []
  return parts.reduce((sum, part) => sum + (part.type === 'reasoning' ? FRAMING_TOKENS + tokensOf(part.text) : 0), 0)
}

export function textsOf(entry: Entry): string[] {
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
