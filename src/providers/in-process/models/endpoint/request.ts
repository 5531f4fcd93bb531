// Requests to an endpoint other than those for a model's response, such as for its list of models.

import type { JsonObject } from '../../../../runtime/contract/events.ts'
import { withLimit } from '../../limited-body.ts'
import { fetchFor } from '../../network.ts'
import { type BodyKind, bodyLimit } from './body-limits.ts'
import type { Endpoint } from './endpoints.ts'

/** Adds the query that every request to the endpoint carries. */
export function urlAt({ apiVersion }: Endpoint, address: string | URL): URL {
  const url = new URL(address)
  if (apiVersion !== undefined) url.searchParams.set('api-version', apiVersion)
  return url
}

/**
 * A GET, or a POST of `json`, with the endpoint's key, headers and proxy. `path` goes after the base URL, and may climb
 * out of it: `../api/ps`. Fails as `fetch` does.
 */
export async function requestFrom(
  endpoint: Endpoint,
  path: string,
  { signal, json, kind = 'document' }: { signal?: AbortSignal; json?: JsonObject; kind?: BodyKind } = {},
): Promise<Response> {
  const { api, baseUrl, env } = endpoint
  const headers = {
    ...(api === 'anthropic' && { 'anthropic-version': '2023-06-01' }),
    ...(json && { 'content-type': 'application/json' }),
    ...endpoint.headers,
  }
  const body = json && { method: 'POST', body: JSON.stringify(json) }
  // A redirect would take the key to an address that the user never named.
  const response = await fetchFor(env)(urlAt(endpoint, `${baseUrl}/${path}`), {
    ...body,
    headers,
    signal,
    redirect: 'manual',
  })
  return withLimit(response, bodyLimit(endpoint, response, kind))
}
