import { Refusal } from '../../../runtime/contract/errors.ts'
import type { Context, EndpointSettings } from '../../../runtime/contract/settings.ts'

export type Api = NonNullable<EndpointSettings['api']>

export interface Endpoint {
  name: string
  api: Api
  baseUrl: string
  /** Empty where none is needed. */
  apiKey: string
  contextTokens: number
  maxOutputTokens?: number
  /** Where the user changes these, for diagnostics. */
  contextSetting: string
  outputSetting: string
  keySetting: string
  urlSetting: string
}

interface BuiltIn {
  api: Api
  baseUrl?: string
  /** Of `<prefix>_BASE_URL` and `<prefix>_API_KEY`. The first that is set counts. */
  prefixes: string[]
  keyless?: true
}

const USUAL_CONTEXT_TOKENS = 128_000

/** Too high a guess costs one refused request, except on Ollama, which cuts a prompt without saying so. */
const CONTEXT_TOKENS = new Map([
  ['anthropic', 200_000],
  ['openai', 272_000],
  ['google', 1_000_000],
  ['ollama', 32_000],
])

export const BUILT_IN = new Map<string, BuiltIn>([
  ['anthropic', { api: 'anthropic', baseUrl: 'https://api.anthropic.com', prefixes: ['ANTHROPIC'] }],
  ['openai', { api: 'openai-responses', baseUrl: 'https://api.openai.com', prefixes: ['OPENAI'] }],
  [
    'google',
    {
      api: 'google',
      baseUrl: 'https://generativelanguage.googleapis.com',
      prefixes: ['GEMINI', 'GOOGLE_GENERATIVE_AI', 'GOOGLE_GEMINI', 'GOOGLE'],
    },
  ],
  ['deepseek', { api: 'deepseek', baseUrl: 'https://api.deepseek.com', prefixes: ['DEEPSEEK'] }],
  ['openrouter', { api: 'openai-chat', baseUrl: 'https://openrouter.ai/api/v1', prefixes: ['OPENROUTER'] }],
  ['ollama', { api: 'openai-chat', baseUrl: 'http://127.0.0.1:11434', prefixes: ['OLLAMA'], keyless: true }],
  ['compatible', { api: 'openai-chat', prefixes: ['SUBAGENT'], keyless: true }],
])

/** Reads only the connection's environment: the runtime's own belongs to whoever happened to start it. */
export function resolveEndpoint(name: string, { env, settings, settingsFile }: Context): Endpoint {
  const builtIn = BUILT_IN.get(name)
  const own: EndpointSettings = settings.endpoints[name] ?? {}
  const setting = (field: keyof EndpointSettings): string => `"endpoints.${name}.${field}" in ${settingsFile}`
  const variables = (suffix: string): string[] => builtIn?.prefixes.map((prefix) => `${prefix}_${suffix}`) ?? []
  const read = (variable: string | undefined): string => (variable && env[variable]?.trim()) || ''
  const refuse = (problem: string): Refusal => new Refusal('BAD_CONFIG', `The endpoint "${name}" ${problem}.`)

  const api = own.api ?? builtIn?.api
  if (!api) throw refuse(`has no API format. Set ${setting('api')}, to "openai-chat" for example`)

  const urlVariable = variables('BASE_URL').find(read)
  const urlSetting = urlVariable ?? [...variables('BASE_URL').slice(0, 1), setting('baseUrl')].join(' or ')
  const address = read(urlVariable) || (own.baseUrl ?? builtIn?.baseUrl)
  if (!address) throw refuse(`has no base URL. Set ${urlSetting}`)
  const url = URL.canParse(address) ? new URL(address) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw refuse(`has an unusable base URL. Set ${urlSetting} to an http:// or https:// URL with no login or query`)
  }

  const keyVariables = own.apiKeyEnv ? [own.apiKeyEnv] : variables('API_KEY')
  // For a form with one field for the key, which cannot know the endpoint's own variable.
  if (settings.model?.startsWith(`${name}/`) && read('SUBAGENT_MODEL_KEY')) keyVariables.unshift('SUBAGENT_MODEL_KEY')
  const keyVariable = keyVariables.find(read) ?? keyVariables[0]
  const keySetting = keyVariable ? `${keyVariable} in the server's environment` : setting('apiKeyEnv')
  const apiKey = read(keyVariable)
  if (!apiKey && (own.apiKeyEnv || (builtIn && !builtIn.keyless))) {
    throw refuse(`has no API key. Set ${keySetting}, or name another variable with ${setting('apiKeyEnv')}`)
  }
  if (/[^ -~]/.test(apiKey)) throw refuse(`has an API key with a character that HTTP forbids. Correct ${keySetting}`)

  const baseUrl = url.origin + basePath(name, api, url.pathname.replace(/\/+$/, ''))
  const { contextTokens = CONTEXT_TOKENS.get(name) ?? USUAL_CONTEXT_TOKENS, maxOutputTokens } = own
  const sizeSettings = { contextSetting: setting('contextTokens'), outputSetting: setting('maxOutputTokens') }
  return { name, api, baseUrl, apiKey, contextTokens, maxOutputTokens, ...sizeSettings, keySetting, urlSetting }
}

/** The same variables serve other programs, and those disagree on whether the version is part of a base URL. */
function basePath(name: string, api: Api, path: string): string {
  const route = /\/(chat\/completions|responses|messages)$/
  if (route.test(path)) return path.replace(route, '')
  if (/\/v\d\w*$/.test(path) || api === 'deepseek') return path
  if (api === 'google') return `${path}/v1beta`
  if (name === 'ollama') return `${path.replace(/\/api$/, '')}/v1`
  return api === 'anthropic' || path === '' || path === '/api' ? `${path}/v1` : path
}
