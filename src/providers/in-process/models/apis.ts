// Loads a model through the AI SDK adapter for its API, and corrects each adapter's requests where they need it.

import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Message,
  LanguageModelV3StreamPart,
} from '@ai-sdk/provider'
import type { JsonObject } from '../../../runtime/contract/events.ts'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { reasoningExtractor, withReasoningFields } from './chat-reasoning.ts'
import type { ModelChoice } from './choice.ts'
import type { Api } from './endpoints.ts'
import { post } from './post.ts'
import { toFunctionTool } from './tool-schema.ts'

export interface ModelRequest {
  system: string
  messages: readonly LanguageModelV3Message[]
  tools: readonly Tool[]
  /** The loop's own request, such as for a summary. Its response is not part of the child's answer. */
  internal?: boolean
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
  adjust?(call: LanguageModelV3CallOptions, internal?: boolean): Partial<LanguageModelV3CallOptions>
}

const CACHE_CONTROL = { type: 'ephemeral' }
const NO_KEY_HEADERS = { authorization: undefined, 'x-api-key': undefined, 'x-goog-api-key': undefined }

const ADAPTERS: Record<Api, Adapter> = {
  anthropic: {
    load: async (access, { id }) => (await import('@ai-sdk/anthropic')).createAnthropic(access)(id),
    // Writing to the cache costs extra, and no later request shares a prefix with an internal one.
    adjust: ({ prompt }, internal) => (internal ? {} : { prompt: withCacheMarkers(prompt) }),
  },
  'openai-responses': {
    load: async (access, { id }) => (await import('@ai-sdk/openai')).createOpenAI(access).responses(id),
    adjust: ({ tools }) => ({
      // Our log is the only state, so reasoning has to travel with each request, encrypted.
      providerOptions: { openai: { store: false } },
      // This API defaults to strict schemas, which make every optional argument required.
      tools: tools?.map((tool) => ({ ...tool, strict: false })),
    }),
  },
  'openai-chat': {
    async load(access, { id, endpoint }) {
      const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible')
      const mustAskForCaching = endpoint.optInCaching?.test(id)
      return createOpenAICompatible({
        ...access,
        // The SDK stores Gemini's signatures under this name, but sends back only those stored under "google".
        name: 'google',
        includeUsage: true,
        metadataExtractor: reasoningExtractor,
        transformRequestBody: (body) => (mustAskForCaching ? { ...body, cache_control: CACHE_CONTROL } : body),
      })(id)
    },
    adjust: ({ prompt }) => ({ prompt: prompt.map(withReasoningFields) }),
  },
  google: {
    async load(access, { id }) {
      const { createGoogleGenerativeAI } = await import('@ai-sdk/google')
      // The SDK converts tool schemas to an older dialect, and throws on most `$ref`s and on mixed enums. So the tools
      // bypass it.
      return {
        doStream: ({ tools = [], ...call }) =>
          createGoogleGenerativeAI({ ...access, fetch: withGoogleTools(tools, access.fetch) })(id).doStream(call),
      }
    },
  },
  deepseek: { load: async (access, { id }) => (await import('@ai-sdk/deepseek')).createDeepSeek(access)(id) },
}

export async function loadModel(choice: ModelChoice): Promise<Model> {
  const { api, baseUrl, apiKey, maxOutputTokens } = choice.endpoint
  const adapter = ADAPTERS[api]
  const sdk = await adapter.load({ baseURL: baseUrl, apiKey, fetch: post }, choice)
  return {
    ...choice,
    async stream({ system, messages, tools, internal }, abortSignal) {
      const call: LanguageModelV3CallOptions = {
        prompt: [{ role: 'system', content: system }, ...messages],
        tools: tools.map(toFunctionTool),
        headers: apiKey ? undefined : NO_KEY_HEADERS,
        includeRawChunks: true,
        maxOutputTokens,
        abortSignal,
      }
      return (await sdk.doStream({ ...call, ...adapter.adjust?.(call, internal) })).stream
    },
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

/**
 * Marks the system prompt, the end of this request, and the end of the one before it:
 * Anthropic looks back only 20 blocks for a cached prefix, and one step of parallel calls can add more.
 */
function withCacheMarkers(prompt: LanguageModelV3Message[]): LanguageModelV3Message[] {
  const marked = [0, prompt.findLastIndex(({ role }) => role === 'assistant') - 1, prompt.length - 1]
  return prompt.map((message, index) =>
    marked.includes(index) ? { ...message, providerOptions: { anthropic: { cacheControl: CACHE_CONTROL } } } : message,
  )
}
