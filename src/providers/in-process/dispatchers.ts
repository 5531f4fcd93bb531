// Sends a request along its route with undici, which is large and so loads on first use.

import type { LookupFunction } from 'node:net'
import { createSecureContext, rootCertificates } from 'node:tls'
import { type Dispatcher, EnvHttpProxyAgent, fetch, Pool, type RequestInit as UndiciInit } from 'undici'
import type { Trust } from './trust.ts'

export interface Route {
  proxy?: { variable: string; url: URL }
  noProxy: string
  trust?: Trust
  keepAliveMs: number
}

/** Callers set their own limits: a model or a tool may well be silent for longer than the default of 300 s. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 }

const shared = new Map<string, Dispatcher>()

export async function fetchAlong(
  route: Route,
  url: URL,
  init?: RequestInit,
  lookup?: LookupFunction,
): Promise<Response> {
  const own = lookup && newDispatcher(route, lookup)
  try {
    return (await fetch(url, { ...(init as UndiciInit), dispatcher: own ?? sharedDispatcher(route) })) as Response
  } finally {
    // This waits until the body has been read or cancelled.
    void own?.close()
  }
}

/** Connections with the same settings share their sockets. */
function sharedDispatcher(route: Route): Dispatcher {
  const key = JSON.stringify(route)
  const dispatcher = shared.get(key) ?? newDispatcher(route)
  shared.set(key, dispatcher)
  return dispatcher
}

function newDispatcher({ proxy, noProxy, trust, keepAliveMs }: Route, lookup?: LookupFunction): Dispatcher {
  const socket = {
    keepAliveInitialDelay: keepAliveMs,
    ...(trust && { secureContext: createSecureContext({ ca: [...rootCertificates, ...trust.authorities] }) }),
  }
  return new EnvHttpProxyAgent({
    // Left undefined, each of these three would be taken from `process.env`.
    httpProxy: proxy?.url.href ?? '',
    httpsProxy: proxy?.url.href ?? '',
    noProxy,
    // Most proxies allow a tunnel only to port 443, so plain HTTP goes without one.
    proxyTunnel: false,
    connect: { ...socket, ...(lookup && { lookup }) },
    // With any such options, the library would speak TLS to a SOCKS proxy.
    proxyTls: proxy?.url.protocol === 'socks5:' ? undefined : socket,
    factory: (origin: string | URL, options: object) => new Pool(origin, { ...options, ...NO_TIMEOUTS }),
  })
}
