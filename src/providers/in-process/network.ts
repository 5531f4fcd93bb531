// HTTP through the proxy and with the certificate authorities that a connection's environment names. The runtime's own
// environment does not count: it comes from whichever server happened to start it.

import { readFileSync } from 'node:fs'
import { BlockList, isIPv4, type LookupFunction } from 'node:net'
import type { Dispatcher, Pool, RequestInit as UndiciInit } from 'undici'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'

type Env = Context['env']
type Undici = typeof import('undici')

/** A request failed on the way to its server. The message names the cause and the fix, and holds no password. */
export class RouteError extends Error {
  /** Waiting may help, as when the proxy is down or cannot reach the server. */
  readonly transient: boolean

  constructor(message: string, transient = false) {
    super(message)
    this.transient = transient
  }
}

interface Proxy {
  variable: string
  url: URL
}

interface Route {
  proxy?: Proxy
  noProxy: string
  /** Certificates to trust besides Node's own, as PEM. */
  authorities?: string
}

const CA_VARIABLES = ['NODE_EXTRA_CA_CERTS', 'SSL_CERT_FILE']
const LOOPBACK = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/
/** Callers set their own limits: a model or a tool may well be silent for longer than the default of 300 s. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 }

/** How long a socket is silent before TCP checks that its peer is still there. */
export const KEEP_ALIVE_MS = 15_000

const authoritiesByEnv = new WeakMap<Env, string>()
const dispatchers = new Map<string, Dispatcher>()

/**
 * Fails as `fetch` does. Where the proxy or a certificate file is at fault, the error's `cause` is a `RouteError`.
 * `lookup` resolves the server's name wherever no proxy is used. Such a request shares no socket with another.
 */
export function fetchFor(env: Env, { lookup }: { lookup?: LookupFunction } = {}): typeof fetch {
  return async (address, init) => {
    const undici = await import('undici')
    const url = new URL(address instanceof Request ? address.url : address)
    let route: Route | undefined
    let own: Dispatcher | undefined
    try {
      route = routeTo(url, env)
      own = lookup && newDispatcher(undici, route, lookup)
      const dispatcher = own ?? sharedDispatcher(undici, route)
      return (await undici.fetch(url, { ...(init as UndiciInit), dispatcher })) as Response
    } catch (error) {
      const cause = error instanceof RouteError ? error : route?.proxy && refusalOf(route.proxy, url, error)
      throw cause ? new TypeError('fetch failed', { cause }) : error
    } finally {
      // This waits until the body has been read or cancelled.
      void own?.close()
    }
  }
}

/** The same for two environments only if requests take the same route in both. */
export function routeKeyOf(env: Env): string {
  return JSON.stringify(Object.entries(env).filter(([name]) => /_proxy$/i.test(name) || CA_VARIABLES.includes(name)))
}

/** Whether a client with Node's defaults would reach this address in the same way as `fetchFor(env)`. */
export function isDefaultRoute(url: URL, env: Env): boolean {
  return proxyVariable(url, env) === undefined && !hasOwnTrust(url, env)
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
    `${variable} is not the URL of a proxy. Write it as http://host:port, or http://user:password@host:port with the password percent-encoded`,
  )
}

/** Node has added the runtime's own file to its defaults, so they will not do if there is one. */
function hasOwnTrust({ protocol }: URL, env: Env): boolean {
  return protocol === 'https:' && CA_VARIABLES.some((name) => env[name] || process.env[name])
}

/** Read once for each connection, so that a renewed file counts from the next one on. */
function authoritiesOf(env: Env): string {
  const pem = authoritiesByEnv.get(env) ?? CA_VARIABLES.map((name) => readAuthorities(name, env[name])).join('\n')
  authoritiesByEnv.set(env, pem)
  return pem
}

function readAuthorities(variable: string, path: string | undefined): string {
  if (!path) return ''
  const refuse = (problem: string): RouteError =>
    new RouteError(`${variable} names a file that ${problem}. Set it to the absolute path of a PEM file, or unset it`)
  let text: string
  try {
    text = readFileSync(path, 'utf8')
  } catch (error) {
    throw refuse(`cannot be read (${messageOf(error)})`)
  }
  const certificates = text.match(/-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g)
  if (!certificates) throw refuse(`holds no PEM certificate (${path})`)
  return certificates.join('\n')
}

function routeTo(url: URL, env: Env): Route {
  const proxy = proxyFor(url, env)
  const needsAuthorities = [url, proxy?.url].some((each) => each && hasOwnTrust(each, env))
  return { proxy, noProxy: noProxyOf(env), authorities: needsAuthorities ? authoritiesOf(env) : undefined }
}

/** Connections with the same settings share their sockets. */
function sharedDispatcher(undici: Undici, route: Route): Dispatcher {
  const key = JSON.stringify(route)
  const dispatcher = dispatchers.get(key) ?? newDispatcher(undici, route)
  dispatchers.set(key, dispatcher)
  return dispatcher
}

function newDispatcher(undici: Undici, { proxy, noProxy, authorities }: Route, lookup?: LookupFunction): Dispatcher {
  const { createSecureContext, rootCertificates } = process.getBuiltinModule('tls')
  const tls = {
    keepAliveInitialDelay: KEEP_ALIVE_MS,
    ...(authorities !== undefined && {
      secureContext: createSecureContext({ ca: [...rootCertificates, authorities] }),
    }),
  }
  const factory = (origin: string | URL, options: object): Pool =>
    new undici.Pool(origin, { ...options, ...NO_TIMEOUTS })
  // Left undefined, each of the three would be taken from `process.env`.
  const variables = { httpProxy: proxy?.url.href ?? '', httpsProxy: proxy?.url.href ?? '', noProxy }
  // Most proxies allow a tunnel only to port 443, so plain HTTP goes without one.
  return new undici.EnvHttpProxyAgent({
    ...variables,
    proxyTunnel: false,
    connect: { ...tls, ...(lookup && { lookup }) },
    proxyTls: tls,
    factory,
  })
}

/** Says in words what the proxy did, if the failure is its doing. */
function refusalOf({ variable, url }: Proxy, target: URL, error: unknown): RouteError | undefined {
  const proxy = `the proxy ${url.host} of ${variable}`
  for (
    let cause = error;
    cause instanceof Error;
    cause = cause instanceof AggregateError ? cause.errors[0] : cause.cause
  ) {
    const status = Number(/^Proxy .*\((\d{3})\)/.exec(cause.message)?.[1])
    if (status === 407) {
      const problem = url.username ? 'refused the login' : 'wants a login'
      return new RouteError(`${proxy} ${problem} (HTTP 407). Set ${variable} to http://user:password@${url.host}`)
    }
    if (status) {
      const fix = `Have it allow that host, or add ${target.hostname} to NO_PROXY`
      return new RouteError(`${proxy} did not connect to ${target.host} (HTTP ${status}). ${fix}`, status >= 500)
    }
    const isUnknown = 'hostname' in cause && cause.hostname === url.hostname
    if (isUnknown || ('port' in cause && String(cause.port) === url.port)) {
      return new RouteError(`${proxy} cannot be reached (${cause.message}). Start it, or correct ${variable}`, true)
    }
  }
  return undefined
}
