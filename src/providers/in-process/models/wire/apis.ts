// Loads a model through the AI SDK adapter for its API, and corrects each adapter's requests where they need it.
// It calls `doStream` itself, since the `ai` package on top costs several times the CPU per step.

import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Message,
  LanguageModelV3StreamPart,
} from '@ai-sdk/provider'
import type { JsonObject } from '../../../../runtime/contract/events.ts'
import type { Tool, Turn } from '../../../../runtime/contract/provider.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import type { Api } from '../endpoint/endpoints.ts'
import { postTo } from '../endpoint/post.ts'
import { viaOllama } from '../local/ollama.ts'
import { withPlainCalls } from './chat-calls.ts'
import { reasoningExtractor, withReasoningFields } from './chat-reasoning.ts'
import { isOpenAiReasoner } from './effort.ts'
import { type Dialect, negotiator } from './negotiate.ts'
import { withStandIn } from './stand-ins.ts'
import { toFunctionTool } from './tool-schema.ts'

export interface ModelRequest {
  system: string
  /** How much of `system` other children have too. */
  sharedChars?: number
  messages: readonly LanguageModelV3Message[]
  tools: readonly Tool[]
  /** The loop's own request, such as for a summary. Its response is not part of the child's answer. */
  internal?: boolean
  /** Gets a note if the effort cannot be set as asked. What the API refuses is left out for the rest of this turn. */
  turn?: Pick<Turn, 'record'>
  onHeaders?: (headers: Record<string, string>) => void
}

export interface Model extends ModelChoice {
  stream(request: ModelRequest, signal: AbortSignal): Promise<ReadableStream<LanguageModelV3StreamPart>>
}

interface Adapter {
  /** `baseURL` and `apiKey` must be strings, even if empty: the SDK would fill a missing one from `process.env`. */
  load(
    access: { baseURL: string; apiKey: string; fetch: typeof fetch },
    choice: ModelChoice,
  ): Promise<Pick<LanguageModelV3, 'doStream'>>
  adjust(
    call: LanguageModelV3CallOptions,
    how: ModelChoice & Dialect & Pick<ModelRequest, 'internal' | 'sharedChars'>,
  ): Partial<LanguageModelV3CallOptions>
}

const CACHE_CONTROL = { type: 'ephemeral' }

const ADAPTERS: Record<Api, Adapter> = {
  anthropic: {
    async load(access, { id, endpoint }) {
      const { createAnthropic } = await import('@ai-sdk/anthropic')
      return createAnthropic({ ...access, fetch: endpoint.isVertex ? viaVertex(access, id) : access.fetch })(id)
    },
    adjust: (
      { prompt, maxOutputTokens },
      { id, endpoint, internal, sharedChars, reasoning: { level, budget } = {} },
    ) => ({
      // Writing to the cache costs extra, and no later request shares a prefix with an internal one.
      prompt: internal ? prompt : withCacheMarkers(splitSystem(prompt, sharedChars)),
      // The SDK adds the budget to this limit.
      maxOutputTokens: maxOutputTokens ? maxOutputTokens - (budget ?? 0) : level && roomToThink(id),
      providerOptions: {
        anthropic: {
          // It puts `eager_input_streaming` on each tool, for which many gateways refuse the whole request.
          toolStreaming: endpoint.baseUrl.startsWith('https://api.anthropic.com/'),
          ...(level && { effort: level, thinking: { type: 'adaptive' } }),
          ...(budget && { thinking: { type: 'enabled', budgetTokens: budget } }),
        },
      },
    }),
  },
  'openai-responses': {
    load: async (access, { id }) => (await import('@ai-sdk/openai')).createOpenAI(access).responses(id),
    adjust: ({ tools }, { id, reasoning, encryptsReasoning }) => ({
      providerOptions: {
        openai: {
          // Our log is the only state, so reasoning has to travel with each request, encrypted.
          store: false,
          // The SDK would go by the id, which says nothing if it is the name of a deployment.
          forceReasoning: encryptsReasoning,
          systemMessageMode: isOpenAiReasoner(id) ? 'developer' : 'system',
          reasoningEffort: reasoning?.level,
        },
      },
      // This API defaults to strict schemas, which make every optional argument required.
      tools: tools?.map((tool) => ({ ...tool, strict: false })),
    }),
  },
  'openai-chat': {
    async load(access, choice) {
      const { id, endpoint } = choice
      const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible')
      const mustAskForCaching = endpoint.optInCaching?.test(id)
      const needsDeployment = endpoint.apiVersion !== undefined && access.baseURL.endsWith('/openai')
      return createOpenAICompatible({
        ...access,
        ...(needsDeployment && { baseURL: `${access.baseURL}/deployments/${id}` }),
        fetch: withPlainCalls(viaOllama(choice, access.fetch)),
        // The SDK stores Gemini's signatures under this name, but sends back only those stored under "google".
        name: 'google',
        includeUsage: true,
        metadataExtractor: reasoningExtractor,
        transformRequestBody: (body) => (mustAskForCaching ? { ...body, cache_control: CACHE_CONTROL } : body),
      })(id)
    },
    adjust: ({ prompt, maxOutputTokens }, { endpoint, outputField, reasoning: { level } = {} }) => ({
      prompt: prompt.map(withReasoningFields),
      maxOutputTokens: undefined,
      // The SDK copies what it finds under the adapter's name into the request.
      providerOptions: {
        google: {
          [outputField]: maxOutputTokens,
          ...(level && (endpoint.fitsEffort ? { reasoning: { effort: level } } : { reasoning_effort: level })),
        },
      },
    }),
  },
  google: {
    async load(access, { id, endpoint }) {
      const { createGoogleGenerativeAI } = await import('@ai-sdk/google')
      // Under this name the SDK leaves out the ids of calls, which Vertex AI refuses.
      const options = { ...access, ...(endpoint.isVertex && { name: 'google.vertex.chat' }) }
      // The SDK converts tool schemas to an older dialect, and throws on most `$ref`s and on mixed enums. So the tools
      // bypass it.
      return {
        doStream: ({ tools = [], ...call }) =>
          createGoogleGenerativeAI({ ...options, fetch: withGoogleTools(tools, access.fetch) })(id).doStream(call),
      }
    },
    adjust: (_call, { reasoning }) => ({
      providerOptions: reasoning && {
        google: { thinkingConfig: { thinkingLevel: reasoning.level, thinkingBudget: reasoning.budget } },
      },
    }),
  },
  deepseek: {
    async load(access, { id }) {
      const { createDeepSeek } = await import('@ai-sdk/deepseek')
      return createDeepSeek({ ...access, fetch: withPlainCalls(access.fetch) })(id)
    },
    adjust: (_call, { reasoning }) => ({
      providerOptions: reasoning && { deepseek: { thinking: { type: 'enabled' }, reasoningEffort: reasoning.level } },
    }),
  },
}

export async function loadModel(choice: ModelChoice): Promise<Model> {
  const { api, baseUrl, maxOutputTokens } = choice.endpoint
  const adapter = ADAPTERS[api]
  const sdk = await adapter.load({ baseURL: baseUrl, apiKey: '', fetch: postTo(choice.endpoint) }, choice)
  const negotiate = negotiator(choice)
  return {
    ...choice,
    stream({ system, sharedChars, messages, tools, internal, turn, onHeaders }, abortSignal) {
      return negotiate(turn, async (dialect) => {
        const { standIn } = dialect
        const history = standIn ? messages.map((message) => withStandIn(message, standIn)) : messages
        const call: LanguageModelV3CallOptions = {
          prompt: [{ role: 'system', content: system }, ...history],
          tools: tools.map(toFunctionTool),
          includeRawChunks: true,
          maxOutputTokens,
          abortSignal,
        }
        const adjusted = adapter.adjust(call, { ...choice, ...dialect, internal, sharedChars })
        const { stream, response } = await sdk.doStream({ ...call, ...adjusted })
        onHeaders?.(response?.headers ?? {})
        return stream
      })
    },
  }
}

/** The SDK gives a model that it does not know 4,096 tokens, which thinking alone would use up. */
function roomToThink(id: string): number | undefined {
  return id.includes('claude') ? undefined : 32_000
}

/** Vertex AI takes Claude's id in the path, and the API's version in the body. */
function viaVertex({ baseURL, fetch: send }: Parameters<Adapter['load']>[0], id: string): typeof fetch {
  return (_url, init = {}) => {
    const body = {
      ...(JSON.parse(init.body as string) as JsonObject),
      model: undefined,
      anthropic_version: 'vertex-2023-10-16',
    }
    return send(`${baseURL}/models/${id}:streamRawPredict`, { ...init, body: JSON.stringify(body) })
  }
}

/** Wraps `send` so that it adds the tools to the body of a request to Google. */
function withGoogleTools(tools: NonNullable<LanguageModelV3CallOptions['tools']>, send: typeof fetch): typeof fetch {
  const functionDeclarations = tools
    .filter((tool) => tool.type === 'function')
    .map(({ name, description, inputSchema }) => ({ name, description, parametersJsonSchema: inputSchema }))
  if (functionDeclarations.length === 0) return send
  return (url, init = {}) => {
    const body = { ...(JSON.parse(init.body as string) as JsonObject), tools: [{ functionDeclarations }] }
    return send(url, { ...init, body: JSON.stringify(body) })
  }
}

/** Makes the shared start of the system prompt a block of its own, so that siblings hit the same cache entry. */
function splitSystem(prompt: LanguageModelV3Message[], sharedChars = 0): LanguageModelV3Message[] {
  return prompt.flatMap((message): LanguageModelV3Message[] => {
    if (message.role !== 'system') return [message]
    const blocks = [message.content.slice(0, sharedChars), message.content.slice(sharedChars)]
    return blocks.filter((content) => content.trim() !== '').map((content) => ({ role: 'system', content }))
  })
}

/**
 * Marks the system prompt's first block, the end of this request, and the end of the one before it:
 * Anthropic looks back only 20 blocks for a cached prefix, and one step of parallel calls can add more.
 */
function withCacheMarkers(prompt: LanguageModelV3Message[]): LanguageModelV3Message[] {
  const marked = [0, prompt.findLastIndex(({ role }) => role === 'assistant') - 1, prompt.length - 1]
  return prompt.map((message, index) =>
    marked.includes(index) ? { ...message, providerOptions: { anthropic: { cacheControl: CACHE_CONTROL } } } : message,
  )
}
