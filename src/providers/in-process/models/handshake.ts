// Checks a model endpoint's address and key for `doctor`, without spending tokens.

import * as z from 'zod'
import type { Handshake } from '../../../runtime/contract/provider.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { networkCause } from '../network-error.ts'
import type { Api, Endpoint } from './endpoints.ts'

/** How each API lists its models. `query` asks for all of them in one page. */
const LIST_REQUESTS: Record<Api, { query?: string; keyHeader?: string; headers?: Record<string, string> }> = {
  anthropic: { query: '?limit=1000', keyHeader: 'x-api-key', headers: { 'anthropic-version': '2023-06-01' } },
  google: { query: '?pageSize=1000', keyHeader: 'x-goog-api-key' },
  'openai-responses': {},
  'openai-chat': {},
  deepseek: {},
}

/** A list names `llama3` as `llama3:latest`, and an alias by its dated snapshot. */
const SUFFIX = /(:latest|-\d{8})$/

const modelList = z.union([
  z.object({ data: z.array(z.object({ id: z.string() }).transform(({ id }) => id)) }).transform(({ data }) => data),
  z
    .object({ models: z.array(z.object({ name: z.string() }).transform(({ name }) => name.replace(/^models\//, ''))) })
    .transform(({ models }) => models),
])
const errorBody = z.object({ error: z.object({ message: z.string() }) })

async function listModels(
  { api, baseUrl, apiKey, urlSetting }: Endpoint,
  signal: AbortSignal,
): Promise<{ status: number; body: string }> {
  const { query = '', keyHeader, headers: apiHeaders } = LIST_REQUESTS[api]
  const auth = keyHeader ? { [keyHeader]: apiKey } : { authorization: `Bearer ${apiKey}` }
  const headers = { ...apiHeaders, ...(apiKey !== '' && auth) }
  try {
    // A redirect would take the key to an address that the user never named.
    const response = await fetch(`${baseUrl}/models${query}`, { headers, signal, redirect: 'manual' })
    return { status: response.status, body: await response.text() }
  } catch (error) {
    const why = networkCause(error)
    throw new Error(`Could not reach ${baseUrl}: ${why}. Check that the server is up and that ${urlSetting} is right.`)
  }
}

/** Asks for the list of models, which costs no tokens. `id` is the model to look for in it. */
export async function handshake(
  { endpoint, id }: { endpoint: Endpoint; id?: string },
  signal: AbortSignal,
): Promise<Handshake> {
  const { baseUrl, apiKey, keySetting, urlSetting } = endpoint
  const { status, body } = await listModels(endpoint, signal)
  const json = parseJson(body)
  const message = errorBody.safeParse(json).data?.error.message ?? body
  // Redact before truncating, which could leave half of the key.
  const shown = ellipsize(oneLine(apiKey ? message.replaceAll(apiKey, '[secret]') : message), 300)
  const httpSummary = `HTTP ${status}${shown && `: ${shown}`}`

  // A key may be limited to completions, and Google answers a bad one with 400.
  if (status === 403 && /missing scope/i.test(message))
    return { unverified: `${baseUrl} knows the key, which may not list models (${httpSummary}).` }
  if (status === 401 || status === 403 || body.includes('API_KEY_INVALID'))
    throw new Error(`${baseUrl} ${apiKey ? 'refused the key' : 'wants a key'} (${httpSummary}). Check ${keySetting}.`)
  if (status >= 500 && status !== 501)
    throw new Error(`${baseUrl} is failing (${httpSummary}). Wait for it to recover, or check ${urlSetting}.`)
  if (status === 429) return { unverified: `${baseUrl} limits requests for now (${httpSummary}).` }
  const models = modelList.safeParse(json).data
  if (!models) {
    const unknown = `so neither the key nor the path in ${urlSetting} could be checked`
    return { unverified: `${baseUrl} answers, but gives no list of models (HTTP ${status}), ${unknown}.` }
  }

  if (id !== undefined && !models.some((each) => each === id || each.replace(SUFFIX, '') === id)) {
    const listed = ellipsize(models.join(', ') || 'none', 200)
    return { unverified: `${baseUrl} does not list "${id}". Check that id, unless it is an alias. It lists: ${listed}` }
  }
  const lists = `lists ${id ?? `${models.length} model(s)`}`
  if (apiKey === '') return `${baseUrl} ${lists}. No key is set.`
  const isPublic = (await listModels({ ...endpoint, apiKey: '' }, signal)).status === status
  if (isPublic) return { unverified: `${baseUrl} ${lists}, to anyone, so the key could not be checked.` }
  return `${baseUrl} took the key, and ${lists}.`
}
