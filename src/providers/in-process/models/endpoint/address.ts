// Turns a base URL as people write it into the one that requests go to. Other programs read the same variables, and
// disagree on how much of the path a base URL includes.

import type { Api } from '../../../../runtime/contract/endpoint-settings.ts'

export interface Address {
  /** Has no query and no slash at its end. */
  baseUrl: string
  /** Of Azure's dated APIs. Every request carries it in its query. */
  apiVersion?: string
  /** The path is laid out as on Vertex AI, whether the host is Google's or a gateway's. */
  isVertex: boolean
}

const ROUTE = /\/(chat\/completions|responses|messages)$/
const VERSION = /\/v\d\w*$/
const AZURE_HOST = /\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$/
const VERTEX_HOST = /(^|[.-])aiplatform\.([\w.]+\.)?googleapis\.com$/

/** Undefined if it is no URL that we can use. A login or another query might be a secret, and base URLs are shown. */
export function addressOf(written: string, api: Api, hasNativeApi = false): Address | undefined {
  const url = URL.canParse(written) ? new URL(written) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) return undefined
  if ([...url.searchParams.keys()].some((name) => name !== 'api-version')) return undefined
  const apiVersion = url.searchParams.get('api-version') ?? undefined
  const path = url.pathname.replace(/\/+$/, '')
  const vertex = vertexPath(url.hostname, path, api)
  const full = vertex ?? azurePath(url.hostname, path, api, apiVersion) ?? versionedPath(path, api, hasNativeApi)
  return { baseUrl: url.origin + full, apiVersion, isVertex: vertex !== undefined }
}

function vertexPath(host: string, path: string, api: Api): string | undefined {
  if (api !== 'google' && api !== 'anthropic') return undefined
  const throughPublisher = /^.*\/publishers\/[^/]+/.exec(path)?.[0]
  if (throughPublisher) return throughPublisher
  const isVertex = VERTEX_HOST.test(host) || /\/projects\/[^/]+\/locations\/[^/]+$/.test(path)
  return isVertex ? `${path || '/v1'}/publishers/${api}` : undefined
}

function azurePath(host: string, path: string, api: Api, apiVersion: string | undefined): string | undefined {
  if (!api.startsWith('openai') || (path !== '' && path !== '/openai')) return undefined
  if (apiVersion !== undefined && /^\d/.test(apiVersion)) return '/openai'
  return AZURE_HOST.test(host) ? '/openai/v1' : undefined
}

function versionedPath(path: string, api: Api, hasNativeApi: boolean): string {
  if (ROUTE.test(path)) return path.replace(ROUTE, '')
  if (VERSION.test(path) || api === 'deepseek') return path
  if (api === 'google') return `${path}/v1beta`
  if (hasNativeApi) return `${path.replace(/\/api$/, '')}/v1`
  return api === 'anthropic' || path === '' || path === '/api' ? `${path}/v1` : path
}
