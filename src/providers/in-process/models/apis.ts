import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Message,
  LanguageModelV3StreamPart,
} from '@ai-sdk/provider'
import type { JsonObject } from '../../../runtime/contract/events.ts'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { reasoningExtractor, withReasoningFields } from './chat-reasoning.ts'
import type { Choice } from './choice.ts'
import type { Api } from './endpoints.ts'
import { post } from './post.ts'
import { offered } from './tool-schema.ts'

export interface Request {
  system: string
  messages: readonly LanguageModelV3Message[]
  tools: readonly Tool[]
  /** Its response is for the loop, and no part of the child's answer. */
  aside?: boolean
}

export interface Model extends Choice {
  stream(request: Request, signal: AbortSignal): Promise<ReadableStream<LanguageModelV3StreamPart>>
}

interface Adapter {
  /** The address and key are always strings: the SDK would fill a gap from `process.env`. */
  load(
    access: { baseURL: string; apiKey: string; fetch: typeof fetch },
    choice: Choice,
  ): Promise<Pick<LanguageModelV3, 'doStream'>>
  adjust?(call: LanguageModelV3CallOptions, aside?: boolean): Partial<LanguageModelV3CallOptions>
}

const CACHE = { type: 'ephemeral' }
const NO_KEY = { authorization: undefined, 'x-api-key': undefined, 'x-goog-api-key': undefined }

const ADAPTERS: Record<Api, Adapter> = {
  anthropic: {
    load: async (access, { id }) => (await import('@ai-sdk/anthropic')).createAnthropic(access)(id),
    // Writing to the cache costs extra, and no later request starts as an aside does.
    adjust: ({ prompt }, aside) => (aside ? {} : { prompt: withCacheMarkers(prompt) }),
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
      const cachesOnRequest = endpoint.name === 'openrouter' && id.startsWith('anthropic/')
      return createOpenAICompatible({
        ...access,
        // The SDK files Gemini's signatures under this name, but only hands back those filed under "google".
        name: 'google',
        includeUsage: true,
        metadataExtractor: reasoningExtractor,
        transformRequestBody: (body) => (cachesOnRequest ? { ...body, cache_control: CACHE } : body),
      })(id)
    },
    adjust: ({ prompt }) => ({ prompt: prompt.map(withReasoningFields) }),
  },
  google: {
    async load(access, { id }) {
      const { createGoogleGenerativeAI } = await import('@ai-sdk/google')
      // The SDK turns schemas into an older dialect, and throws on most `$ref`s and on mixed enums.
      return {
        doStream: ({ tools = [], ...call }) =>
          createGoogleGenerativeAI({ ...access, fetch: declaring(tools, access.fetch) })(id).doStream(call),
      }
    },
  },
  deepseek: { load: async (access, { id }) => (await import('@ai-sdk/deepseek')).createDeepSeek(access)(id) },
}

export async function loadModel(choice: Choice): Promise<Model> {
  const { api, baseUrl, apiKey, maxOutputTokens } = choice.endpoint
  const adapter = ADAPTERS[api]
  const sdk = await adapter.load({ baseURL: baseUrl, apiKey, fetch: post }, choice)
  return {
    ...choice,
    async stream({ system, messages, tools, aside }, abortSignal) {
      const call: LanguageModelV3CallOptions = {
        prompt: [{ role: 'system', content: system }, ...messages],
        tools: tools.map(offered),
        headers: apiKey ? undefined : NO_KEY,
        includeRawChunks: true,
        maxOutputTokens,
        abortSignal,
      }
      return (await sdk.doStream({ ...call, ...adapter.adjust?.(call, aside) })).stream
    },
  }
}

/** Adds the tools to the body of a request to Google. */
function declaring(tools: NonNullable<LanguageModelV3CallOptions['tools']>, send: typeof fetch): typeof fetch {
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
    marked.includes(index) ? { ...message, providerOptions: { anthropic: { cacheControl: CACHE } } } : message,
  )
}
