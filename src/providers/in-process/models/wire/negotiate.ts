// Finds out which optional fields a model takes. Behind a gateway or a deployment's name only its refusal tells, and a
// refused request costs nothing. So we ask for what we want, give way where it is refused, and say what that changed.

import { APICallError, type LanguageModelV3StreamPart } from '@ai-sdk/provider'
import type { Turn } from '../../../../runtime/contract/provider.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { quoteFrom } from '../endpoint/quote.ts'
import { isOpenAiReasoner, mayIgnoreEffort, mayReason, type Reasoning, waysToReason } from './effort.ts'
import type { StandIn } from './stand-ins.ts'

type Stream = ReadableStream<LanguageModelV3StreamPart>
type Recorder = Pick<Turn, 'record'>

export interface Dialect {
  reasoning?: Reasoning
  /** The Responses API is asked for the reasoning, to be sent back with the next request. */
  encryptsReasoning: boolean
  /** The chat format's name for the limit on output. */
  outputField: 'max_tokens' | 'max_completion_tokens'
  /** What is added to the responses of other models. */
  standIn?: StandIn
}

const REFUSES_EFFORT = /effort|think|reasoning|output_config/i
/** These are about the reasoning that was sent back, or the size of the request. */
const BLAMES_CONVERSATION = /signature|encrypted.content|reasoning_content|messages\.\d|context|too long/i
const REFUSES_ENCRYPTION = /encrypted content is not supported|reasoning\.encrypted_content|["'`]include\\?["'`]/i
/** OpenAI's newer models take either tools or reasoning in the chat format. */
const WANTS_NO_REASONING = /set reasoning_effort to .none/i
/** Gemini, Kimi or DeepSeek, and Claude on a budget, about a call that another model made. */
const WANTS_SIGNATURE = /missing a .?thought_signature/i
const WANTS_REASONING = /reasoning_content.{0,40}(is missing|must be passed back)|missing .?reasoning_content/i
const WANTS_THINKING = /expected .thinking. or .redacted_thinking./i

/** Returns what sends one request, as many times as it takes to find a dialect that is accepted. */
export function negotiator(
  choice: ModelChoice,
): (turn: Recorder | undefined, send: (dialect: Dialect) => Promise<Stream>) => Promise<Stream> {
  const { id, endpoint, effort } = choice
  const ways = waysToReason(choice)
  const wanted: Dialect = {
    reasoning: ways[0],
    encryptsReasoning: endpoint.api === 'openai-responses' && mayReason(id),
    outputField: isOpenAiReasoner(id) ? 'max_completion_tokens' : 'max_tokens',
  }
  // Many children share a model, and each of their turns is owed the note.
  const agreed = new WeakMap<Recorder, Dialect>()
  const observed = new WeakSet<Recorder>()

  return async (turn, send) => {
    const before = turn && agreed.get(turn)
    let dialect = before ?? wanted
    let why = effort !== undefined && !before && ways.length === 0 ? whyNoWay(choice) : undefined
    for (;;) {
      try {
        const stream = await send(dialect)
        if (!turn) return stream
        agreed.set(turn, dialect)
        if (why !== undefined) {
          turn.record({ type: 'note', text: noteOn(choice, dialect.reasoning, why) })
          observed.add(turn)
        }
        if (effort === undefined || observed.has(turn) || !mayIgnoreEffort(choice)) return stream
        return whenWhole(stream, (hasReasoned) => {
          observed.add(turn)
          const text = `${choice.name} was sent the effort "${effort}" but showed no reasoning, so it may have no such setting.`
          if (!hasReasoned) turn.record({ type: 'note', text })
        })
      } catch (error) {
        if (!APICallError.isInstance(error)) throw error
        const next = giveWay(dialect, ways, error, choice)
        if (!next) throw error
        if (next.reasoning !== dialect.reasoning)
          why = `it answered: ${quoteFrom(endpoint, (error.data === undefined && error.responseBody) || error.message)}`
        dialect = next
      }
    }
  }
}

/** Each change goes one way only, so the attempts come to an end. */
function giveWay(
  dialect: Dialect,
  ways: Reasoning[],
  { statusCode, responseBody = '' }: APICallError,
  { id, endpoint }: ModelChoice,
): Dialect | undefined {
  // An id such as "qwen3-thinking" is often quoted in errors.
  const text = responseBody.replaceAll(new RegExp(`\\b${id.replace(/\W/g, '\\$&')}\\b`, 'g'), '')
  // llama.cpp answers 500 when a chat template refuses the level.
  if (statusCode !== 400 && statusCode !== 422 && !(statusCode === 500 && /effort/i.test(text))) return undefined
  const { reasoning, encryptsReasoning, outputField, standIn } = dialect
  const isChat = endpoint.api === 'openai-chat'

  if (isChat && outputField === 'max_tokens' && /use .{0,2}max_completion_tokens/i.test(text))
    return { ...dialect, outputField: 'max_completion_tokens' }
  if (!standIn && WANTS_SIGNATURE.test(text)) return { ...dialect, standIn: 'signature' }
  if (!standIn && WANTS_REASONING.test(text)) return { ...dialect, standIn: 'reasoning' }
  // Nothing can stand in for a block that Anthropic has signed.
  if (reasoning && WANTS_THINKING.test(text)) return { ...dialect, reasoning: undefined }
  // The SDK sends no effort to a model that it takes for one that does not reason.
  if (encryptsReasoning && REFUSES_ENCRYPTION.test(text))
    return { ...dialect, encryptsReasoning: false, reasoning: undefined }
  if (reasoning?.level === 'none') return undefined
  if (isChat && WANTS_NO_REASONING.test(text)) return { ...dialect, reasoning: { level: 'none' } }
  if (reasoning && REFUSES_EFFORT.test(text) && !BLAMES_CONVERSATION.test(text))
    return { ...dialect, reasoning: ways[ways.indexOf(reasoning) + 1] }
  return undefined
}

function whyNoWay({ id, endpoint }: ModelChoice): string {
  return mayReason(id) ? `${endpoint.outputSetting} leaves no room to think` : 'it does not reason'
}

function noteOn({ name, effort }: ModelChoice, used: Reasoning | undefined, why: string): string {
  const reason = why.replace(/\.$/, '')
  if (used?.level === 'none')
    return `${name} ran with its reasoning off, as ${reason}. To keep it on, use an endpoint whose "api" is "openai-responses".`
  if (!used) return `${name} ran without the effort "${effort}", as ${reason}.`
  const instead = used.level ? `the effort "${used.level}"` : `a thinking budget of ${used.budget} tokens`
  return `${name} ran with ${instead} in place of "${effort}", as ${reason}.`
}

function whenWhole(stream: Stream, tell: (hasReasoned: boolean) => void): Stream {
  let hasReasoned = false
  return stream.pipeThrough(
    new TransformStream<LanguageModelV3StreamPart, LanguageModelV3StreamPart>({
      transform(part, controller) {
        hasReasoned ||= part.type === 'reasoning-start'
        const isWhole = part.type === 'finish' && part.finishReason.unified !== 'error'
        if (isWhole) tell(hasReasoned || Boolean(part.usage.outputTokens.reasoning))
        controller.enqueue(part)
      },
    }),
  )
}
