// Checks a model endpoint's address and key for `doctor`, without spending tokens.

import * as z from 'zod'
import type { Handshake } from '../../../../runtime/contract/provider.ts'
import { isSecretName } from '../../../../runtime/contract/secrets.ts'
import { parseJson } from '../../../../runtime/util/lines.ts'
import { ellipsize } from '../../../../runtime/util/text.ts'
import { RouteError } from '../../network.ts'
import { networkCause } from '../../network-error.ts'
import type { Api, Endpoint } from './endpoints.ts'
import { quoteFrom } from './quote.ts'
import { requestFrom } from './request.ts'

/** Asks for all the models in one page. */
const LIST_QUERIES: Partial<Record<Api, string>> = { anthropic: '?limit=1000', google: '?pageSize=1000' }

/** A list names `llama3` as `llama3:latest`, and an alias by its dated snapshot. */
const SUFFIX = /(:latest|-\d{8})$/

const modelList = z.union([
  z.object({ data: z.array(z.object({ id: z.string() }).transform(({ id }) => id)) }).transform(({ data }) => data),
  z
    .object({ models: z.array(z.object({ name: z.string() }).transform(({ name }) => name.replace(/^models\//, ''))) })
    .transform(({ models }) => models),
])
const errorBody = z.object({ error: z.object({ message: z.string() }) })

async function listModels(endpoint: Endpoint, signal: AbortSignal): Promise<{ status: number; body: string }> {
  const { api, baseUrl, urlSetting } = endpoint
  try {
    const response = await requestFrom(endpoint, `models${LIST_QUERIES[api] ?? ''}`, { signal })
    return { status: response.status, body: await response.text() }
  } catch (error) {
    const isRouteAtFault = error instanceof Error && error.cause instanceof RouteError
    const fix = isRouteAtFault ? '' : ` Check that the server is up and that ${urlSetting} is right.`
    throw new Error(`Could not reach ${baseUrl}: ${networkCause(error)}.${fix}`)
  }
}

/** Asks for the list of models, which costs no tokens. `id` is the model to look for in it. */
export async function handshake(
  { endpoint, id }: { endpoint: Endpoint; id?: string },
  signal: AbortSignal,
): Promise<Handshake> {
  const { baseUrl, apiKey, headers, keySetting, urlSetting } = endpoint
  const hasKey = apiKey !== '' || Object.keys(headers).some(isSecretName)
  const { status, body } = await listModels(endpoint, signal)
  const json = parseJson(body)
  const message = errorBody.safeParse(json).data?.error.message ?? body
  const shown = quoteFrom(endpoint, message)
  const httpSummary = `HTTP ${status}${shown && `: ${shown}`}`

  // A key may be limited to completions, and Google answers a bad one with 400.
  if (status === 403 && /missing scope/i.test(message))
    return { unverified: `${baseUrl} knows the key, which may not list models (${httpSummary}).` }
  if (status === 401 || status === 403 || body.includes('API_KEY_INVALID'))
    throw new Error(`${baseUrl} ${hasKey ? 'refused the key' : 'wants a key'} (${httpSummary}). Check ${keySetting}.`)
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
  if (!hasKey) return `${baseUrl} ${lists}. No key is set.`
  const isPublic = (await listModels({ ...endpoint, headers: {} }, signal)).status === status
  if (isPublic) return { unverified: `${baseUrl} ${lists}, to anyone, so the key could not be checked.` }
  return `${baseUrl} took the key, and ${lists}.`
}
