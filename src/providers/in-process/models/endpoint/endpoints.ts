// The built-in model endpoints, and how the settings and the environment combine into an address and a key.

import type { Api, EndpointSettings } from '../../../../runtime/contract/endpoint-settings.ts'
import { Refusal } from '../../../../runtime/contract/errors.ts'
import { answerTo, FORM, inForm, settingsPlace } from '../../../../runtime/contract/extension-form.ts'
import { headerLines, isSecretName } from '../../../../runtime/contract/secrets.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { type Address, addressOf } from './address.ts'
import { checkHeaders, expandHeaders, type HeaderValues, keyHeader } from './headers.ts'

export type { Api }

export interface Endpoint extends Address {
  name: string
  api: Api
  /** Empty where none is needed. */
  apiKey: string
  /** For every request: the one with the key, and the user's own. Never logged. */
  headers: HeaderValues
  /** The connection's environment, which says how to reach it. */
  env: Context['env']
  /** It may be a server of the user's own, such as Ollama or llama.cpp. */
  mayBeLocal: boolean
  contextTokens: number
  /** `contextTokens` is the user's, and not our guess. */
  isContextSet: boolean
  maxOutputTokens?: number
  /** Matches the ids of the models whose prompts it caches only if the request asks for that. */
  optInCaching?: RegExp
  /** It takes an effort as `reasoning.effort`, and fits any level to the model. */
  fitsEffort?: true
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
  /** Holds a bearer token, which gateways take in place of a key. */
  tokenVariable?: string
  /** Holds more headers, one `Name: value` on a line. */
  headersVariable?: string
  keyless?: true
  /** Too high a guess costs one refused request, except on Ollama, which silently truncates the prompt. */
  contextTokens?: number
  optInCaching?: RegExp
  fitsEffort?: true
  /** Its own API is at /api, and a base URL may end in that. The one that we speak is beside it, at /v1. */
  hasNativeApi?: true
}

const DEFAULT_CONTEXT_TOKENS = 128_000
const OLLAMA_PORT = '11434'

export const BUILT_IN = new Map<string, BuiltIn>([
  [
    'anthropic',
    {
      api: 'anthropic',
      baseUrl: 'https://api.anthropic.com',
      prefixes: ['ANTHROPIC'],
      tokenVariable: 'ANTHROPIC_AUTH_TOKEN',
      headersVariable: 'ANTHROPIC_CUSTOM_HEADERS',
      contextTokens: 200_000,
    },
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
      fitsEffort: true,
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

/** The variables that may hold an endpoint's address and its key. Of each, the first that is set wins. */
export function variablesOf(name: string, { env, settings }: Context): { urls: string[]; keys: string[] } {
  const builtIn = BUILT_IN.get(name)
  const own = settings.endpoints[name]?.apiKeyEnv
  const endingIn = (suffix: string): string[] => builtIn?.prefixes.map((prefix) => `${prefix}_${suffix}`) ?? []
  const keys = own ? [own] : endingIn('API_KEY').concat(builtIn?.tokenVariable ?? [])
  // A host's form has one field for each, and cannot know which variables the endpoint reads.
  const ofForm = (field: 'base_url' | 'key'): string[] =>
    isDefault(name, settings) && answerTo(env, field) ? [FORM[field].variable] : []
  return { urls: [...ofForm('base_url'), ...endingIn('BASE_URL')], keys: [...ofForm('key'), ...keys] }
}

function isDefault(name: string, { model }: Context['settings']): boolean {
  return model?.startsWith(`${name}/`) === true
}

/** Whether the endpoint is of no use without a key, given the names of the user's own headers. */
export function needsKey(name: string, { settings }: Context, headerNames: string[]): boolean {
  const builtIn = BUILT_IN.get(name)
  if (settings.endpoints[name]?.apiKeyEnv) return true
  return builtIn !== undefined && !builtIn.keyless && !headerNames.some(isSecretName)
}

/** Reads only the connection's environment: the runtime's own comes from whichever server happened to start it. */
export function resolveEndpoint(name: string, context: Context): Endpoint {
  const { env, settings } = context
  const builtIn = BUILT_IN.get(name)
  const configured: EndpointSettings = settings.endpoints[name] ?? {}
  const setting = (field: keyof EndpointSettings): string => `"endpoints.${name}.${field}" in ${settingsPlace(context)}`
  const formField = (field: 'base_url' | 'key'): string | undefined =>
    isDefault(name, settings) ? inForm(env, field) : undefined
  const { urls, keys } = variablesOf(name, context)
  const read = (variable: string | undefined): string => (variable && env[variable]?.trim()) || ''
  const refuse = (problem: string): Refusal => new Refusal('BAD_CONFIG', `The endpoint "${name}" ${problem}.`)

  const api = configured.api ?? builtIn?.api
  if (!api) throw refuse(`has no API format. Set ${setting('api')}, to "openai-chat" for example`)

  const urlVariable = urls.find(read)
  const urlSetting = formField('base_url') ?? urlVariable ?? [...urls.slice(0, 1), setting('baseUrl')].join(' or ')
  const written = read(urlVariable) || (configured.baseUrl ?? builtIn?.baseUrl)
  if (!written) throw refuse(`has no base URL. Set ${urlSetting}`)
  const address = addressOf(written, api, builtIn?.hasNativeApi)
  if (!address) {
    throw refuse(
      `has an unusable base URL. Set ${urlSetting} to an http:// or https:// URL with no login, and no query but api-version`,
    )
  }

  const { tokenVariable, headersVariable } = builtIn ?? {}
  const refuseHeaders = (source: string) => (problem: string) => refuse(`cannot be used: ${source} ${problem}`)
  const ownHeaders = {
    ...checkHeaders(headerLines(read(headersVariable)), refuseHeaders(headersVariable ?? '')),
    ...expandHeaders(configured.headers ?? {}, env, refuseHeaders(setting('headers'))),
  }

  const keyVariable = keys.find(read) ?? keys[0]
  const keySetting =
    formField('key') ??
    (keyVariable ? `${keyVariable} in the environment of the server or command` : setting('apiKeyEnv'))
  const apiKey = read(keyVariable)
  if (!apiKey && needsKey(name, context, Object.keys(ownHeaders))) {
    const otherwise = formField('key') ? '' : `, or name another variable with ${setting('apiKeyEnv')}`
    throw refuse(`has no API key. Set ${keySetting}${otherwise}`)
  }
  // With both set, a gateway is sent both, as Anthropic's own clients do.
  const isTokenSent =
    keyVariable === tokenVariable || (urlVariable !== undefined && keyVariable === `${builtIn?.prefixes[0]}_API_KEY`)
  const token = isTokenSent ? read(tokenVariable) : ''
  if (/[^ -~]/.test(apiKey)) throw refuse(`has an API key with a character that HTTP forbids. Correct ${keySetting}`)
  if (/[^ -~]/.test(token)) throw refuse(`has a token with a character that HTTP forbids. Correct ${tokenVariable}`)

  return {
    name,
    api,
    ...address,
    apiKey,
    headers: {
      ...(keyVariable !== tokenVariable && keyHeader(apiKey, api, address)),
      ...(token !== '' && { authorization: `Bearer ${token}` }),
      ...ownHeaders,
    },
    env,
    mayBeLocal: !builtIn || builtIn.keyless === true || new URL(address.baseUrl).port === OLLAMA_PORT,
    contextTokens: configured.contextTokens ?? builtIn?.contextTokens ?? DEFAULT_CONTEXT_TOKENS,
    isContextSet: configured.contextTokens !== undefined,
    maxOutputTokens: configured.maxOutputTokens,
    optInCaching: builtIn?.optInCaching,
    fitsEffort: builtIn?.fitsEffort,
    contextSetting: setting('contextTokens'),
    outputSetting: setting('maxOutputTokens'),
    keySetting: !apiKey && Object.keys(ownHeaders).length > 0 ? setting('headers') : keySetting,
    urlSetting,
  }
}
