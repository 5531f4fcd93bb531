// Asks an endpoint whether it is Ollama, llama.cpp, LM Studio or vLLM, and what that server makes of a model.

import * as z from 'zod'
import type { JsonObject } from '../../../../runtime/contract/events.ts'
import { parseJson } from '../../../../runtime/util/lines.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { requestFrom } from '../endpoint/request.ts'
import { measureContext } from './hidden-ollama.ts'
import { signAt } from './local-signs.ts'

export interface LocalServer {
  /** Absent while it does not say, as before the model is loaded. */
  contextTokens?: number
  /** How the user gives it a larger context, as a clause. */
  howToEnlarge: string
  /** It shortens a prompt that does not fit, and does not say so. */
  cutsSilently?: boolean
  /** Its size was measured, which is too slow to repeat often. */
  isMeasured?: boolean
  seesImages?: boolean
  /** False if the model's chat template has no place for tools. */
  takesTools?: boolean
  /** The media types that it cannot read, even for a model that sees. */
  refuses: string[]
  ollama?: {
    /** The context that the model was trained for. Ollama gives no more. */
    maxTokens?: number
    /** The `num_ctx` of the model's Modelfile. */
    ownTokens?: number
    /** Whether our requests can go to /api/chat, where we choose the context. */
    isNative: boolean
  }
}

const TIMEOUT_MS = 5000
/** A proxy's answers for a server that is down, and llama.cpp's while it loads. */
const DOWN = [502, 503, 504]
const PDF = 'application/pdf'

const size = z.int().positive().optional().catch(undefined)
const flag = z.boolean().optional()
const models = z.object({ data: z.array(z.object({ id: z.string(), max_model_len: size })) })
const ollamaLoaded = z.object({ models: z.array(z.object({ name: z.string(), context_length: size })) })
const ollamaModel = z.object({
  remote_host: z.string().optional(),
  parameters: z.string().default(''),
  capabilities: z.array(z.string()).optional(),
  model_info: z.record(z.string(), z.unknown()).catch({}),
})
const ollamaWantsModel = z.object({ error: z.string().regex(/model/) })
const llamaCpp = z.object({
  default_generation_settings: z.object({ n_ctx: size }),
  modalities: z.object({ vision: flag }).optional(),
  chat_template_caps: z.object({ supports_tools: flag, supports_tool_calls: flag }).optional(),
})
const lmStudio = z.object({
  data: z.array(z.object({ id: z.string(), type: z.string(), state: z.string(), loaded_context_length: size })),
})

type Get = (path: string, json?: JsonObject) => Promise<{ status: number; body: unknown }>

/** Rejects if the server is down. */
export async function identify(choice: ModelChoice): Promise<LocalServer | undefined> {
  const { id, endpoint } = choice
  const get: Get = async (path, json) => {
    const response = await requestFrom(endpoint, path, { json, signal: AbortSignal.timeout(TIMEOUT_MS) })
    const body = parseJson(await response.text())
    if (DOWN.includes(response.status)) throw new Error(`HTTP ${response.status}`)
    return { status: response.status, body }
  }
  // All four serve under /v1 and list their models there, so a gateway is spared the other questions.
  if (!endpoint.baseUrl.endsWith('/v1')) return asHiddenOllama(choice)
  const list = await get('models')
  const listed = models.safeParse(list.body).data?.data
  if (!listed && list.status !== 404) return asHiddenOllama(choice)
  const vllmTokens = listed?.find((model) => model.id === id)?.max_model_len
  if (vllmTokens)
    return { contextTokens: vllmTokens, howToEnlarge: 'start vLLM with a larger --max-model-len', refuses: [PDF] }
  const loaded = ollamaLoaded.safeParse((await get('../api/ps')).body).data
  if (loaded) return asOllama(choice, loaded, get)
  return (await asLlamaCpp(id, get)) ?? (await asLmStudio(id, get)) ?? asHiddenOllama(choice)
}

async function asOllama(
  { id, endpoint }: ModelChoice,
  loaded: z.infer<typeof ollamaLoaded>,
  get: Get,
): Promise<LocalServer | undefined> {
  const shown = await get('../api/show', { model: id })
  const model = shown.status === 200 ? ollamaModel.safeParse(shown.body).data : undefined
  // A cloud model runs elsewhere, with its whole context.
  if (model?.remote_host) return undefined
  const names = [id, `${id}:latest`].map((name) => name.toLowerCase())
  // A proxy in front of it may pass on only some routes.
  const isNative =
    endpoint.api === 'openai-chat' && ollamaWantsModel.safeParse((await get('../api/chat', {})).body).success
  const info = model?.model_info ?? {}
  return {
    ...ollamaWith(loaded.models.find(({ name }) => names.includes(name.toLowerCase()))?.context_length),
    seesImages: model?.capabilities?.includes('vision'),
    takesTools: model?.capabilities?.includes('tools'),
    ollama: {
      maxTokens: size.parse(info[`${String(info['general.architecture'])}.context_length`]),
      ownTokens: size.parse(Number(/^num_ctx\s+(\d+)/m.exec(model?.parameters ?? '')?.[1])),
      isNative,
    },
  }
}

async function asHiddenOllama(choice: ModelChoice): Promise<LocalServer | undefined> {
  const tokens = signAt(choice.endpoint) === 'Ollama' ? await measureContext(choice) : undefined
  return tokens === undefined ? undefined : { ...ollamaWith(tokens), isMeasured: true }
}

function ollamaWith(contextTokens: number | undefined): LocalServer {
  const howToEnlarge = `start Ollama with OLLAMA_CONTEXT_LENGTH=${Math.max(32_768, 2 * (contextTokens ?? 0))} or more`
  return { contextTokens, howToEnlarge, cutsSilently: true, refuses: [PDF, 'image/gif'] }
}

async function asLlamaCpp(id: string, get: Get): Promise<LocalServer | undefined> {
  // The name matters only to a server that holds several models.
  const props = llamaCpp.safeParse((await get(`../props?model=${encodeURIComponent(id)}`)).body).data
  if (!props) return undefined
  const { supports_tools, supports_tool_calls } = props.chat_template_caps ?? {}
  return {
    contextTokens: props.default_generation_settings.n_ctx,
    howToEnlarge: 'start llama-server with a larger --ctx-size, or with fewer --parallel slots',
    seesImages: props.modalities?.vision,
    takesTools: supports_tools !== false && supports_tool_calls !== false,
    refuses: [PDF, 'image/webp'],
  }
}

async function asLmStudio(id: string, get: Get): Promise<LocalServer | undefined> {
  const listed = lmStudio.safeParse((await get('../api/v0/models')).body).data?.data
  if (!listed) return undefined
  const model = listed.find((each) => each.id === id)
  return {
    contextTokens: model?.loaded_context_length,
    howToEnlarge: 'load the model in LM Studio with a larger context length',
    cutsSilently: true,
    seesImages: model && model.type === 'vlm',
    refuses: [PDF],
  }
}
