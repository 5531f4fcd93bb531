import type { LanguageModelV3FinishReason, LanguageModelV3StreamPart, SharedV3ProviderMetadata } from '@ai-sdk/provider'
import type { Part } from '../../../runtime/contract/events.ts'
import type { Usage } from '../../../runtime/contract/notice.ts'
import type { Turn } from '../../../runtime/contract/provider.ts'
import type { Model, Request } from './apis.ts'
import { MESSAGE_FIELDS } from './chat-reasoning.ts'
import { finalUsage, runningUsage } from './usage.ts'

/** As much of one response as arrived. */
export interface Reply {
  parts: Part[]
  usage?: Usage
  /** The model had begun its answer or a call. */
  begun: boolean
  end: 'whole' | 'max-tokens' | 'refusal' | 'failed'
  /** Why it failed. */
  error?: unknown
}

type Block = { type: 'text' | 'reasoning'; text: string; metadata?: SharedV3ProviderMetadata }
type BlockEvent = Extract<LanguageModelV3StreamPart, { type: `${Block['type']}-${string}` }>

/** Servers of the chat format that pass on their engine's own word for "stop". */
const STOP_SYNONYMS = /^(stop|eos|eos_token|end_turn|stop_sequence)$/i

/** Sends one request. Never throws: what came before a failure is still worth keeping. */
export async function readReply(model: Model, request: Request, turn: Turn): Promise<Reply> {
  const reply: Reply = { parts: [], begun: false, end: 'failed' }
  const blocks = new Map<string, Block>()
  let finish: LanguageModelV3FinishReason | undefined
  let firstChunk: unknown
  let lastChunk: unknown

  const extend = (type: Block['type'], event: BlockEvent): void => {
    const key = `${type}:${event.id}`
    let block = blocks.get(key)
    if (!block || event.type.endsWith('-start')) {
      block = { type, text: '' }
      blocks.set(key, block)
      reply.parts.push(block)
    }
    if ('delta' in event) block.text += event.delta
    for (const [vendor, fields] of Object.entries(event.providerMetadata ?? {})) {
      block.metadata = { ...block.metadata, [vendor]: { ...block.metadata?.[vendor], ...fields } }
    }
  }

  const givenUp = new AbortController()
  try {
    for await (const event of await model.stream(request, AbortSignal.any([turn.signal, givenUp.signal]))) {
      switch (event.type) {
        case 'raw':
          firstChunk ??= event.rawValue
          lastChunk = event.rawValue
          turn.progress()
          break
        case 'text-delta':
          reply.begun ||= event.delta !== ''
          turn.progress(request.aside ? '' : event.delta)
          extend('text', event)
          break
        case 'text-start':
        case 'text-end':
          extend('text', event)
          break
        case 'reasoning-start':
        case 'reasoning-delta':
        case 'reasoning-end':
          extend('reasoning', event)
          break
        case 'tool-input-start':
          reply.begun = true
          break
        case 'tool-call': {
          const { toolCallId, toolName: name, input, providerMetadata: metadata } = event
          const id = distinctId(toolCallId, reply.parts)
          reply.parts.push({ type: 'tool-call', id, name, input, ...(metadata && { metadata }) })
          break
        }
        case 'error':
          reply.error ??= event.error
          break
        case 'finish': {
          finish = event.finishReason
          reply.usage = finalUsage(event.usage)
          const fields = event.providerMetadata?.[MESSAGE_FIELDS]
          if (fields) reply.parts.unshift({ type: 'reasoning', text: '', metadata: { [MESSAGE_FIELDS]: fields } })
          break
        }
        default:
      }
    }
  } catch (error) {
    if (!finish) reply.error ??= error
    // An SDK that throws on a stream's first event leaves the response open.
    givenUp.abort()
  }

  reply.usage ??= runningUsage(lastChunk) ?? runningUsage(firstChunk)
  if (reply.error === undefined && finish) reply.end = endOf(finish, reply.parts)
  if (reply.end === 'failed') {
    reply.error ??= finish?.raw ? `it stopped with the finish reason ${finish.raw}` : 'it ended without a finish reason'
  }
  return reply
}

function endOf({ unified, raw }: LanguageModelV3FinishReason, parts: readonly Part[]): Reply['end'] {
  if (unified === 'stop' || unified === 'tool-calls') return 'whole'
  // Not the output limit, though the SDK calls it that.
  if (raw === 'model_context_window_exceeded') return 'failed'
  if (unified === 'length') return 'max-tokens'
  if (unified === 'content-filter') return 'refusal'
  if (unified === 'error' || raw === undefined || raw === 'error') return 'failed'
  // Gemini can end a response that holds good calls with a reason that the SDK does not know.
  return STOP_SYNONYMS.test(raw) || parts.some(({ type }) => type === 'tool-call') ? 'whole' : 'failed'
}

/** Some local servers give every call of a response the same id, or an empty one. */
function distinctId(id: string, parts: readonly Part[]): string {
  const taken = id === '' || parts.some((part) => part.type === 'tool-call' && part.id === id)
  return taken ? `${id || 'call'}_${parts.length}` : id
}
