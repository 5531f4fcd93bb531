// The GET request behind web_fetch. Each hop of a redirect is checked like the first.

import { isIP, type LookupFunction } from 'node:net'
import { MAX_ATTACHMENT_BYTES } from '../../../runtime/contract/attachment.ts'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { isShortage } from '../../../runtime/util/errno.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { VERSION } from '../../../runtime/util/version.ts'
import { howToReach, mayReach } from '../../domains.ts'
import type { Scope } from '../../policy.ts'
import { fetchFor, isDefaultRoute } from '../network.ts'
import type { ToolContext } from './define.ts'
import { Mistake } from './mistake.ts'
import { guardedLookup, isPrivateAddress, portOf } from './web-access.ts'

export interface Download {
  /** After redirects. */
  url: URL
  status: number
  contentType: string
  bytes: Buffer
  /** The rest was not read. */
  isCut: boolean
}

const MAX_REDIRECTS = 10
const TIMEOUT_SECONDS = 30
const REDIRECTS = [301, 302, 303, 307, 308]
const HEADERS = {
  accept: 'text/markdown, text/html;q=0.9, */*;q=0.8',
  'user-agent': `subagent-mcp/${VERSION}`,
}

export async function download(asked: string, scope: Scope, call: ToolContext): Promise<Download> {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000)
  const signal = AbortSignal.any([call.signal, timeout])
  let url = parse(asked, 'url')
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const host = ellipsize(`${url.hostname}:${portOf(url)}`, 260)
    const refusal = (why: string, what: string): Error => {
      call.denied(host)
      const which = hops > 0 ? ', to which that URL redirects' : ''
      return new Mistake(`You may not reach ${host}${which}: ${why}. ${howToReach(scope, what)}`)
    }
    if (!mayReach(scope, url.hostname, portOf(url))) throw refusal('it is not an allowed host', 'it')

    const answer = await request(url, scope, signal).catch((error: unknown) => {
      if (timeout.aborted) throw new Mistake(`${host} did not answer in full within ${TIMEOUT_SECONDS} seconds.`)
      if (isPrivateAddress(error)) throw refusal('that name leads to a local or private address', 'the address')
      if (isShortage(error)) throw error
      throw new Mistake(`The request to ${host} failed: ${ellipsize(oneLine(causeOf(error)), 500)}.`)
    })
    if (!('location' in answer)) return answer
    url = parse(answer.location, `The address that ${host} redirects to`, url)
  }
  throw new Mistake(`That URL redirects more than ${MAX_REDIRECTS} times. It may need a cookie or a login.`)
}

function parse(address: string, what: string, base?: URL): URL {
  const url = URL.canParse(address, base?.href) ? new URL(address, base) : undefined
  if (!url || !/^https?:$/.test(url.protocol)) throw new Mistake(`${what} must start with http:// or https://.`)
  if (url.username || url.password) throw new Mistake(`${what} has a login in it, and web_fetch sends none.`)
  return url
}

async function request(url: URL, scope: Scope, signal: AbortSignal): Promise<Download | { location: string }> {
  const { env } = scope.context
  const lookup = guardedLookup(url, scope)
  if (lookup && !isDefaultRoute(url, env)) await checkAhead(url, lookup)
  const response = await fetchFor(env, { lookup })(url, { redirect: 'manual', headers: HEADERS, signal })
  const location = response.headers.get('location')
  if (location !== null && REDIRECTS.includes(response.status)) {
    await response.body?.cancel()
    // Headers are read as Latin-1, and servers send a location in UTF-8.
    return { location: Buffer.from(location, 'latin1').toString() }
  }
  const chunks: Uint8Array[] = []
  let size = 0
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk)
    size += chunk.length
    if (size > MAX_ATTACHMENT_BYTES) break
  }
  const contentType = response.headers.get('content-type') ?? ''
  return { url, status: response.status, contentType, bytes: Buffer.concat(chunks), isCut: size > MAX_ATTACHMENT_BYTES }
}

/** A proxy resolves the name itself, so we can only look first. A name that only the proxy knows is left to it. */
async function checkAhead({ hostname }: URL, lookup: LookupFunction): Promise<void> {
  if (isIP(hostname) || hostname.startsWith('[')) return
  const error = await new Promise((resolve) => lookup(hostname, {}, resolve))
  if (isPrivateAddress(error)) throw error
}

/** `fetch` itself says only that it failed. */
function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0])
  return error instanceof Error && error.cause ? causeOf(error.cause) : messageOf(error)
}
