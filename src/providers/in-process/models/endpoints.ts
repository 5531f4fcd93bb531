// The built-in model endpoints, and how the settings and the environment combine into an address and a key.

import { Refusal } from '../../../runtime/contract/errors.ts'
import type { EndpointSettings } from '../../../runtime/contract/endpoint-settings.ts'
import type { Context } from '../../../runtime/contract/settings.ts'

export type Api = NonNullable<EndpointSettings['api']>

export interface Endpoint {
  name: string
  api: Api
  baseUrl: string
  /** Empty where none is needed. */
  apiKey: string
  /** The connection's environment, which says how to reach it. */
  env: Context['env']
  contextTokens: number
  maxOutputTokens?: number
  /** Matches the ids of the models whose prompts it caches only if the request asks for that. */
  optInCaching?: RegExp
  /** Where the user changes each of these values, worded for a diagnostic. */
  contextSetting: string
  outputSetting: string
  keySetting: string
  urlSetting: string
}

interface BuiltIn {
  api: Api
  baseUrl?: string
  /** The prefixes of its variables, `<prefix>_BASE_URL` and `<prefix>_API_KEY`. The first variable that is set wins. */
  prefixes: string[]
  keyless?: true
  /** Too high a guess costs one refused request, except on Ollama, which silently truncates the prompt. */
  contextTokens?: number
  optInCaching?: RegExp
  /** Its own API is at /api, and a base URL may end in that. The one that we speak is beside it, at /v1. */
  hasNativeApi?: true
}

const DEFAULT_CONTEXT_TOKENS = 128_000

export const BUILT_IN = new Map<string, BuiltIn>([
  [
    'anthropic',
    { api: 'anthropic', baseUrl: 'https://api.anthropic.com', prefixes: ['ANTHROPIC'], contextTokens: 200_000 },
  ],
  [
    'openai',
    { api: 'openai-responses', baseUrl: 'https://api.openai.com', prefixes: ['OPENAI'], contextTokens: 272_000 },
  ],
  [
    'google',
    {
      api: 'google',
      baseUrl: 'https://generativelanguage.googleapis.com',
      prefixes: ['GEMINI', 'GOOGLE_GENERATIVE_AI', 'GOOGLE_GEMINI', 'GOOGLE'],
      contextTokens: 1_000_000,
    },
  ],
  ['deepseek', { api: 'deepseek', baseUrl: 'https://api.deepseek.com', prefixes: ['DEEPSEEK'] }],
  [
    'openrouter',
    {
      api: 'openai-chat',
      baseUrl: 'https://openrouter.ai/api/v1',
      prefixes: ['OPENROUTER'],
      optInCaching: /^anthropic\//,
    },
  ],
  [
    'ollama',
    {
      api: 'openai-chat',
      baseUrl: 'http://127.0.0.1:11434',
      prefixes: ['OLLAMA'],
      keyless: true,
      contextTokens: 32_000,
      hasNativeApi: true,
    },
  ],
  ['compatible', { api: 'openai-chat', prefixes: ['SUBAGENT'], keyless: true }],
])

/** Reads only the connection's environment: the runtime's own comes from whichever server happened to start it. */
export function resolveEndpoint(name: string, { env, settings, settingsFile }: Context): Endpoint {
  const builtIn = BUILT_IN.get(name)
  const configured: EndpointSettings = settings.endpoints[name] ?? {}
  const setting = (field: keyof EndpointSettings): string => `"endpoints.${name}.${field}" in ${settingsFile}`
  const variables = (suffix: string): string[] => builtIn?.prefixes.map((prefix) => `${prefix}_${suffix}`) ?? []
  const read = (variable: string | undefined): string => (variable && env[variable]?.trim()) || ''
  const refuse = (problem: string): Refusal => new Refusal('BAD_CONFIG', `The endpoint "${name}" ${problem}.`)

  const api = configured.api ?? builtIn?.api
  if (!api) throw refuse(`has no API format. Set ${setting('api')}, to "openai-chat" for example`)

  const urlVariable = variables('BASE_URL').find(read)
  const urlSetting = urlVariable ?? [...variables('BASE_URL').slice(0, 1), setting('baseUrl')].join(' or ')
  const address = read(urlVariable) || (configured.baseUrl ?? builtIn?.baseUrl)
  if (!address) throw refuse(`has no base URL. Set ${urlSetting}`)
  const url = URL.canParse(address) ? new URL(address) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw refuse(`has an unusable base URL. Set ${urlSetting} to an http:// or https:// URL with no login or query`)
  }

  const keyVariables = configured.apiKeyEnv ? [configured.apiKeyEnv] : variables('API_KEY')
  // A host's settings form has a single field for the key, and cannot know which variable the endpoint reads.
  if (settings.model?.startsWith(`${name}/`) && read('SUBAGENT_MODEL_KEY')) keyVariables.unshift('SUBAGENT_MODEL_KEY')
  const keyVariable = keyVariables.find(read) ?? keyVariables[0]
  const keySetting = keyVariable ? `${keyVariable} in the server's environment` : setting('apiKeyEnv')
  const apiKey = read(keyVariable)
  if (!apiKey && (configured.apiKeyEnv || (builtIn && !builtIn.keyless))) {
    throw refuse(`has no API key. Set ${keySetting}, or name another variable with ${setting('apiKeyEnv')}`)
  }
  if (/[^ -~]/.test(apiKey)) throw refuse(`has an API key with a character that HTTP forbids. Correct ${keySetting}`)

  const baseUrl = url.origin + basePath(url.pathname.replace(/\/+$/, ''), api, builtIn)
  const { contextTokens = builtIn?.contextTokens ?? DEFAULT_CONTEXT_TOKENS, maxOutputTokens } = configured
  const sizeSettings = { contextSetting: setting('contextTokens'), outputSetting: setting('maxOutputTokens') }
  const settingNames = { ...sizeSettings, keySetting, urlSetting }
  return {
    name,
    api,
    baseUrl,
    apiKey,
    env,
    contextTokens,
    maxOutputTokens,
    optInCaching: builtIn?.optInCaching,
    ...settingNames,
  }
}

/**
 * Adds the API's version if it is missing. Other programs read the same variables, and disagree on whether a base URL
 * includes it.
 */
function basePath(path: string, api: Api, builtIn: BuiltIn | undefined): string {
  const route = /\/(chat\/completions|responses|messages)$/
  if (route.test(path)) return path.replace(route, '')
  if (/\/v\d\w*$/.test(path) || api === 'deepseek') return path
  if (api === 'google') return `${path}/v1beta`
  if (builtIn?.hasNativeApi) return `${path.replace(/\/api$/, '')}/v1`
  return api === 'anthropic' || path === '' || path === '/api' ? `${path}/v1` : path
}
