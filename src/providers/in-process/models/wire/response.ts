// Reads a model's streamed response into the parts of a message.

import {
  APICallError,
  type LanguageModelV3FinishReason,
  type LanguageModelV3StreamPart,
  type SharedV3ProviderMetadata,
} from '@ai-sdk/provider'
import { type Part, textOf } from '../../../../runtime/contract/events.ts'
import type { Turn } from '../../../../runtime/contract/provider.ts'
import { KEPT_CHARS } from '../../../../runtime/contract/response-limits.ts'
import { head } from '../../../../runtime/util/text.ts'
import { bytesOf } from '../../../../runtime/util/clip.ts'
import { TooLarge } from '../../limited-body.ts'
import { hasWrittenCall } from '../../written-call.ts'
import { revealsLocalServer } from '../local/local-server.ts'
import { signAt } from '../local/local-signs.ts'
import { IncompleteResponse } from '../retry/api-error.ts'
import type { Model, ModelRequest } from './apis.ts'
import { MESSAGE_FIELDS } from './chat-reasoning.ts'
import { setCommentaryApart } from './commentary.ts'
import { explanationOf } from './explanation.ts'
import { type FittedRequest, fitRequest } from './fit-request.ts'
import { ResponseSize } from './response-size.ts'
import { type Counted, finalUsage, runningUsage } from './usage.ts'

/** As much of one response as arrived. */
export interface ModelResponse extends Counted {
  parts: Part[]
  /** The model had started to stream its answer or a tool call. */
  hasOutput: boolean
  /** Of all that it streamed: text, reasoning and the arguments of calls. */
  writtenBytes: number
  end: 'complete' | 'max-tokens' | 'refusal' | 'too-large' | 'failed'
  /** What the model or its API said about a refusal, or about another early end. Or the limit that it went over. */
  explanation?: string
  /** Why it failed. */
  error?: unknown
}

type StreamedBlock = { type: 'text' | 'reasoning'; text: string; metadata?: SharedV3ProviderMetadata }
type BlockEvent = Extract<LanguageModelV3StreamPart, { type: `${StreamedBlock['type']}-${string}` }>

/** Some chat-format servers pass on their engine's own word for "stop". */
const STOP_SYNONYMS = /^(stop|eos|eos_token|end_turn|stop_sequence)$/i

/**
 * Sends one request, or a second if the first shows a local server that it was not fitted to. Never throws: what came
 * before a failure is still worth keeping.
 */
export async function readResponse(
  model: Model,
  request: ModelRequest,
  turn: Pick<Turn, 'signal' | 'progress' | 'record'>,
): Promise<ModelResponse> {
  const response: ModelResponse = { parts: [], hasOutput: false, writtenBytes: 0, end: 'failed' }
  const blocks = new Map<string, StreamedBlock>()
  let finish: LanguageModelV3FinishReason | undefined
  let firstChunk: unknown
  let lastChunk: unknown
  let headers: Record<string, string> | undefined
  let fitted: FittedRequest | undefined

  const addToBlock = (type: StreamedBlock['type'], event: BlockEvent): void => {
    const key = `${type}:${event.id}`
    let block = blocks.get(key)
    if (!block || event.type.endsWith('-start')) {
      block = { type, text: '' }
      blocks.set(key, block)
      response.parts.push(block)
    }
    if ('delta' in event) block.text += event.delta
    for (const [vendor, fields] of Object.entries(event.providerMetadata ?? {})) {
      block.metadata = { ...block.metadata, [vendor]: { ...block.metadata?.[vendor], ...fields } }
    }
  }

  const mayReveal = model.endpoint.mayBeLocal && signAt(model.endpoint) === undefined
  const reveals = (given: typeof headers, body: string | undefined): boolean =>
    mayReveal && !fitted?.isLocal && revealsLocalServer(model, given, body)
  const onHeaders = (given: Record<string, string>): void => {
    headers = given
    request.onHeaders?.(given)
  }

  const size = new ResponseSize()
  const abandon = new AbortController()
  try {
    fitted = await fitRequest(model, { ...request, onHeaders }, turn)
    for await (const event of await model.stream(fitted.request, AbortSignal.any([turn.signal, abandon.signal]))) {
      size.add(event)
      if ('delta' in event) response.writtenBytes += bytesOf(event.delta)
      switch (event.type) {
        case 'raw':
          if (firstChunk === undefined && reveals(headers, JSON.stringify(event.rawValue))) {
            abandon.abort()
            return readResponse(model, request, turn)
          }
          firstChunk ??= event.rawValue
          lastChunk = event.rawValue
          turn.progress()
          break
        case 'text-delta':
          response.hasOutput ||= event.delta !== ''
          turn.progress(request.internal ? '' : event.delta)
          addToBlock('text', event)
          break
        case 'text-start':
        case 'text-end':
          addToBlock('text', event)
          break
        case 'reasoning-start':
        case 'reasoning-delta':
        case 'reasoning-end':
          addToBlock('reasoning', event)
          break
        case 'tool-input-start':
          response.hasOutput = true
          break
        case 'tool-call': {
          const { toolCallId, toolName: name, input, providerMetadata: metadata } = event
          const id = distinctId(toolCallId, response.parts)
          response.parts.push({ type: 'tool-call', id, name, input, ...(metadata && { metadata }) })
          break
        }
        case 'error':
          response.error ??= event.error
          break
        case 'finish': {
          finish = event.finishReason
          Object.assign(response, finalUsage(event.usage))
          response.explanation = explanationOf(event, response.parts, lastChunk)
          const fields = event.providerMetadata?.[MESSAGE_FIELDS]
          if (fields) response.parts.unshift({ type: 'reasoning', text: '', metadata: { [MESSAGE_FIELDS]: fields } })
          break
        }
        // The `tool-call` event repeats these in full.
        case 'tool-input-delta':
        case 'tool-input-end':
          break
        // We log no metadata, and ask for no files, sources or tools that the provider runs.
        case 'stream-start':
        case 'response-metadata':
        case 'file':
        case 'source':
        case 'tool-result':
        case 'tool-approval-request':
          break
      }
    }
  } catch (error) {
    if (!finish) response.error ??= error
    // An SDK that throws on a stream's first event leaves the response open.
    abandon.abort()
    const tooLarge = TooLarge.in(error)
    if (tooLarge && !finish) {
      const parts: Part[] = [{ type: 'text', text: head(textOf(response.parts), KEPT_CHARS) }]
      return { ...response, parts, end: 'too-large', explanation: tooLarge.message }
    }
    if (APICallError.isInstance(error) && reveals(error.responseHeaders, error.responseBody))
      return readResponse(model, request, turn)
  }

  if (!response.usage) Object.assign(response, runningUsage(lastChunk) ?? runningUsage(firstChunk))
  response.parts = setCommentaryApart(fitted?.read?.(response.parts) ?? response.parts)
  if (response.error === undefined && finish) response.end = endOf(finish, response.parts, request)
  if (response.end === 'failed') response.error ??= new IncompleteResponse(finish)
  return response
}

function endOf(
  { unified, raw }: LanguageModelV3FinishReason,
  parts: readonly Part[],
  { tools }: ModelRequest,
): ModelResponse['end'] {
  if (unified === 'stop') return 'complete'
  const hasCall = parts.some(({ type }) => type === 'tool-call')
  // A server's parser can lose a call. One that it left in the text gets a nudge instead of a retry.
  if (unified === 'tool-calls') return hasCall || hasWrittenCall(parts, tools) ? 'complete' : 'failed'
  // The SDK reports a full context as "length", like the output limit.
  if (raw === 'model_context_window_exceeded') return 'failed'
  if (unified === 'length') return 'max-tokens'
  if (unified === 'content-filter') return 'refusal'
  if (unified === 'error' || raw === undefined || raw === 'error') return 'failed'
  // Gemini can end a response that holds good calls with a reason that the SDK does not know.
  return STOP_SYNONYMS.test(raw) || hasCall ? 'complete' : 'failed'
}

/** Some local servers give every call of a response the same id, or an empty one. */
function distinctId(id: string, parts: readonly Part[]): string {
  const taken = id === '' || parts.some((part) => part.type === 'tool-call' && part.id === id)
  return taken ? `${id || 'call'}_${parts.length}` : id
}
