// The headers that every request to an endpoint carries: its key, and the user's own.

import { type Api, VARIABLE_REFERENCE } from '../../../../runtime/contract/endpoint-settings.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { foldedName } from '../../../../runtime/util/environment.ts'
import type { Address } from './address.ts'

/** By name in lower case. */
export type HeaderValues = Record<string, string>

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/
/** The HTTP client writes these, and another value would break the request. */
const CLIENT_HEADER = /^(content-length|transfer-encoding|connection|proxy-authorization)$/i

/** Azure and Vertex AI take a key in a header of their own, and a token from a login as a bearer. */
export function keyHeader(key: string, api: Api, { apiVersion, isVertex }: Address): HeaderValues {
  if (key === '') return {}
  const bearer = { authorization: `Bearer ${key}` }
  if (api === 'anthropic') return isVertex ? bearer : { 'x-api-key': key }
  if (api === 'google') return isVertex && key.startsWith('ya29.') ? bearer : { 'x-goog-api-key': key }
  return apiVersion === undefined || /^eyJ.*\./.test(key) ? bearer : { 'api-key': key }
}

/** Fills in the variables. `refuse` is given what is wrong, which never quotes a value. */
export function expandHeaders(
  headers: Record<string, string>,
  env: Context['env'],
  refuse: (problem: string) => Error,
): HeaderValues {
  const entries = Object.entries(headers).map(([name, written]): [string, string] => {
    const value = written.replace(VARIABLE_REFERENCE, (_whole, variable: string, fallback: string | undefined) => {
      const found = (Object.hasOwn(env, foldedName(variable)) && env[foldedName(variable)]?.trim()) || fallback
      if (found !== undefined) return found
      throw refuse(`needs ${variable} for "${name}". Set ${variable} in the server's environment`)
    })
    return [name, value]
  })
  return checkHeaders(entries, refuse)
}

export function checkHeaders(entries: [string, string][], refuse: (problem: string) => Error): HeaderValues {
  for (const [name, value] of entries) {
    if (!HEADER_NAME.test(name)) throw refuse('has a header whose name HTTP forbids. Correct it')
    if (CLIENT_HEADER.test(name)) throw refuse(`has "${name}", which the HTTP client sets itself. Remove it`)
    if (/[^\t -~]/.test(value.trim())) throw refuse(`has a character in "${name}" that HTTP forbids. Correct it`)
  }
  return Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), value.trim()]))
}
