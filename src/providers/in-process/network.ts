// HTTP through the proxy and with the certificate authorities that a connection's environment names. The runtime's own
// environment does not count: it comes from whichever server happened to start it.

import { BlockList, isIPv4, type LookupFunction } from 'node:net'
import type { Context } from '../../runtime/contract/settings.ts'
import type { Route } from './dispatchers.ts'
import { setsTrust, TRUST_VARIABLES, trustOf } from './trust.ts'

type Env = Context['env']
type Proxy = NonNullable<Route['proxy']>

/** A request failed on the way to its server. The message names the cause and the fix, and holds no password. */
export class RouteError extends Error {
  /** Waiting may help, as when the proxy is down or cannot reach the server. */
  readonly transient: boolean

  constructor(message: string, transient = false) {
    super(message)
    this.transient = transient
  }
}

const LOOPBACK = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/
const DEFAULT_PORTS: Record<string, string> = { 'http:': '80', 'https:': '443', 'socks5:': '1080' }
/** No example URL, since a diagnostic would have its login redacted. */
const LOGIN_FORM = 'put user:password@ before the host, percent-encoded'
const UNKNOWN_AUTHORITY = /SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)/

/** How long a socket is silent before TCP checks that its peer is still there. */
export const KEEP_ALIVE_MS = 15_000

/**
 * Fails as `fetch` does. Where the proxy or an unknown certificate authority is at fault, the error's `cause` is a `RouteError`.
 * `lookup` resolves the server's name wherever no proxy is used. Such a request shares no socket with another.
 */
export function fetchFor(env: Env, { lookup }: { lookup?: LookupFunction } = {}): typeof fetch {
  return async (address, init) => {
    const { fetchAlong } = await import('./dispatchers.ts')
    const url = new URL(address instanceof Request ? address.url : address)
    let route: Route | undefined
    try {
      route = routeTo(url, env)
      return await fetchAlong(route, url, init, lookup)
    } catch (error) {
      const cause = error instanceof RouteError ? error : route && faultOf(route, url, error)
      throw cause ? new TypeError('fetch failed', { cause }) : error
    }
  }
}

/** The same for two environments only if requests take the same route in both. */
export function routeKeyOf(env: Env): string {
  return JSON.stringify(Object.entries(env).filter(([name]) => /_proxy$/i.test(name) || TRUST_VARIABLES.includes(name)))
}

/** Whether a client with Node's defaults would reach this address in the same way as `fetchFor(env)`. */
export function isDefaultRoute(url: URL, env: Env): boolean {
  return proxyVariable(url, env) === undefined && !hasOwnTrust(url, env)
}

/** The proxy for this address, as it is written. It may hold a password. */
export function proxySetting(url: URL, env: Env): string | undefined {
  const variable = proxyVariable(url, env)
  return variable && env[variable]?.trim()
}

function proxyVariable({ hostname, protocol }: URL, env: Env): string | undefined {
  if (LOOPBACK.test(hostname) || isInRange(hostname, noProxyOf(env))) return undefined
  const names = [...(protocol === 'https:' ? ['https_proxy', 'HTTPS_PROXY'] : []), 'http_proxy', 'HTTP_PROXY']
  return names.find((name) => env[name]?.trim())
}

/** The library matches NO_PROXY's names, but not its ranges, such as 10.0.0.0/8, nor a `*` among other entries. */
function isInRange(hostname: string, noProxy: string): boolean {
  return noProxy.split(/[\s,]+/).some((entry) => {
    const [, network = '', bits] = /^(.+)\/([12]?\d|3[0-2])$/.exec(entry) ?? []
    if (!isIPv4(network)) return entry === '*'
    const range = new BlockList()
    range.addSubnet(network, Number(bits))
    return range.check(hostname)
  })
}

function noProxyOf(env: Env): string {
  return env.no_proxy?.trim() || env.NO_PROXY?.trim() || ''
}

function proxyFor(target: URL, env: Env): Proxy | undefined {
  const variable = proxyVariable(target, env)
  if (variable === undefined) return undefined
  const value = env[variable]?.trim() ?? ''
  const address = value.includes('://') ? value.replace(/^socks5h:/, 'socks5:') : `http://${value}`
  const url = URL.canParse(address) ? new URL(address) : undefined
  if (url && /^(https?|socks5):$/.test(url.protocol) && !/%(?![\da-f]{2})|@.*@/i.test(url.href))
    return { variable, url }
  throw new RouteError(
    `${variable} is not the URL of a proxy. Write it as http://host:port. For a login, ${LOGIN_FORM}`,
  )
}

/** Node has added the runtime's own file to its defaults, so they will not do if there is one. */
function hasOwnTrust({ protocol }: URL, env: Env): boolean {
  return protocol === 'https:' && (setsTrust(env) || setsTrust(process.env))
}

function routeTo(url: URL, env: Env): Route {
  const proxy = proxyFor(url, env)
  const needsTrust = [url, proxy?.url].some((each) => each && hasOwnTrust(each, env))
  return { proxy, noProxy: noProxyOf(env), trust: needsTrust ? trustOf(env) : undefined, keepAliveMs: KEEP_ALIVE_MS }
}

function faultOf(route: Route, target: URL, error: unknown): RouteError | undefined {
  const { proxy, trust } = route
  if (!(error instanceof Error)) return undefined
  if ('code' in error && UNKNOWN_AUTHORITY.test(String(error.code))) {
    const fix = trust?.problem ?? 'To trust a private certificate authority, name its PEM file in NODE_EXTRA_CA_CERTS'
    return new RouteError(`its certificate is from an unknown authority (${error.message}). ${fix}`)
  }
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error.cause
  return (proxy && proxyFault(proxy, target, error)) ?? faultOf(route, target, inner)
}

/** Says in words what the proxy did, if the error is its doing. */
function proxyFault({ variable, url }: Proxy, target: URL, error: Error): RouteError | undefined {
  const proxy = `the proxy ${url.host} of ${variable}`
  const status = Number(/^Proxy .*\((\d{3})\)/.exec(error.message)?.[1])
  // Tinyproxy answers a wrong login with 401.
  if (status === 407 || status === 401) {
    const problem = url.username ? 'refused the login' : 'wants a login'
    return new RouteError(`${proxy} ${problem} (HTTP ${status}). In ${variable}, ${LOGIN_FORM}`)
  }
  if (status) {
    const fix = `Have it allow that host, or add ${target.hostname} to NO_PROXY`
    return new RouteError(`${proxy} did not connect to ${target.host} (HTTP ${status}). ${fix}`, status >= 500)
  }
  const isUnknown = 'hostname' in error && error.hostname === url.hostname
  if (!isUnknown && !('port' in error && String(error.port) === (url.port || DEFAULT_PORTS[url.protocol])))
    return undefined
  return new RouteError(`${proxy} cannot be reached (${error.message}). Start it, or correct ${variable}`, true)
}
