// Requests to an endpoint other than those for a model's response, such as for its list of models.

import type { JsonObject } from '../../../runtime/contract/events.ts'
import { fetchFor } from '../network.ts'
import type { Api, Endpoint } from './endpoints.ts'

const KEY_HEADERS: Partial<Record<Api, string>> = { anthropic: 'x-api-key', google: 'x-goog-api-key' }

/**
 * A GET, or a POST of `json`, with the endpoint's key, headers and proxy. `path` goes after the base URL, and may climb
 * out of it: `../api/ps`. Fails as `fetch` does.
 */
export function requestFrom(
  endpoint: Endpoint,
  path: string,
  { signal, json }: { signal?: AbortSignal; json?: JsonObject } = {},
): Promise<Response> {
  const { api, apiKey, baseUrl, env } = endpoint
  const keyHeader = KEY_HEADERS[api]
  const headers = {
    ...(api === 'anthropic' && { 'anthropic-version': '2023-06-01' }),
    ...(json && { 'content-type': 'application/json' }),
    ...(apiKey !== '' && (keyHeader ? { [keyHeader]: apiKey } : { authorization: `Bearer ${apiKey}` })),
  }
  const body = json && { method: 'POST', body: JSON.stringify(json) }
  // A redirect would take the key to an address that the user never named.
  return fetchFor(env)(`${baseUrl}/${path}`, { ...body, headers, signal, redirect: 'manual' })
}
