// Stands between the product and a scripted model. It breaks requests, limits their rate, and goes down.

import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import type { ScriptedModel } from '../../support/scripted-model.ts'
import type { Api } from '../../support/scripted-model/format.ts'
import { draw } from '../crash/draw.ts'
import { badGateway, FAULTS, refuse, stream } from './faults.ts'

const BREAK_ONE_IN = 5
/** For all models together. Its refusal names no wait. */
const RATE_LIMIT = { requests: 30, windowMs: 3000 }
const FINISHING_EVENT = /"finish_reason":"|"stop_reason":"|"finishReason"|response\.completed/

/** The scripted model is told each request's name in `x-request`, and must name its API in `x-api`. */
export async function startGateway(model: ScriptedModel, seed: string, childIn: (body: string) => string) {
  const counts = { requests: 0, whole: 0, broken: 0, rateLimited: 0, duringOutage: 0 }
  const faults: Record<string, number> = {}
  const brokenRequests = new Set<string>()
  const tries = new Map<string, number>()
  const used = new Map<number, number>()
  let down: ((response: ServerResponse) => void) | undefined

  const increment = <Key>(counter: Map<Key, number>, key: Key) =>
    counter.set(key, (counter.get(key) ?? 0) + 1).get(key) as number

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const body = await text(incoming)
    if (incoming.method !== 'POST') return refuse(response, 404, 'Not found')
    counts.requests++
    if (down) {
      counts.duringOutage++
      return down(response)
    }
    if (increment(used, Math.floor(performance.now() / RATE_LIMIT.windowMs)) > RATE_LIMIT.requests) {
      counts.rateLimited++
      return refuse(response, 429, 'Rate limit reached')
    }
    const child = childIn(body)
    const name = `${child}.${increment(tries, child)}`
    const answer = await fetch(model.url + incoming.url, { method: 'POST', body, headers: { 'x-request': name } })
    const events = (await answer.text()).split(/(?<=\n\n)/)
    if (draw(seed, name, BREAK_ONE_IN) > 0) {
      counts.whole++
      return stream(response).end(events.join(''))
    }
    const kinds = Object.keys(FAULTS)
    const kind = kinds[draw(seed, `${name} kind`, kinds.length)] as string
    counts.broken++
    faults[kind] = (faults[kind] ?? 0) + 1
    brokenRequests.add(name)
    const end = events.splice(events.findIndex((each) => FINISHING_EVENT.test(each))).join('')
    const content = events.join('')
    const api = answer.headers.get('x-api') as Api
    FAULTS[kind]?.({ response, api, content, end, at: draw(seed, `${name} place`, content.length) })
  }

  const server = createServer((incoming, response) => void serve(incoming, response).catch(() => response.destroy()))
  const listen = (port: number) => once(server.listen({ host: '127.0.0.1', port }), 'listening')
  await listen(0)
  const { port } = server.address() as AddressInfo
  const stop = async () => {
    const closed = once(server.close(), 'close')
    server.closeAllConnections()
    await closed
  }

  return {
    url: `http://127.0.0.1:${port}`,
    counts,
    faults,
    brokenRequests,
    stop,
    /** A third each of HTTP 529, of refused connections, and of a proxy's error page. */
    async goDown(ms: number) {
      down = (response) => refuse(response, 529, 'Overloaded')
      await setTimeout(ms / 3)
      await stop()
      await setTimeout(ms / 3)
      down = badGateway
      await listen(port)
      await setTimeout(ms / 3)
      down = undefined
    },
  }
}
