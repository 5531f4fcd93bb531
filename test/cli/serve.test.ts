import { once } from 'node:events'
import { request } from 'node:http'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { expect, onTestFinished, test } from 'vitest'
import { serveHttp } from '../server/clients.ts'
import { gate } from '../support/gate.ts'
import { callerOf } from '../support/mcp-host.ts'
import { needs } from '../support/needs.ts'
import { createWorld, type World } from '../support/world.ts'

async function serve(world: World) {
  const { child, url, token } = await serveHttp(world)
  const connect = async () => {
    const client = new Client({ name: 'by-url', version: '1' })
    const transport = new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
    })
    await client.connect(transport)
    onTestFinished(() => client.close())
    return { client, transport, call: callerOf(client) }
  }
  return { child, url, token, connect }
}

test('serves the same tools over HTTP, only to its token, host and origin, and with the same token after a restart', async () => {
  needs('POSIX signals')
  const world = await createWorld()
  await world.runtime()
  const { child, url, token, connect } = await serve(world)
  const statusWith = (headers: object) =>
    new Promise((resolve) => {
      request(url, { method: 'POST', headers: { authorization: `Bearer ${token}`, ...headers } }, (response) =>
        resolve(response.resume().statusCode),
      ).end()
    })

  const host = await connect()
  expect((await host.client.listTools()).tools).toHaveLength(9)
  expect((await host.call('subagent', { prompt: 'hi' })).result.output).toBe('ok')
  expect(new URL(url).hostname).toBe('127.0.0.1')
  expect(await statusWith({ authorization: 'Bearer wrong' })).toBe(401)
  expect(await statusWith({ host: 'other.test' })).toBe(403)
  expect(await statusWith({ origin: 'http://other.test' })).toBe(403)
  child.kill('SIGINT')
  expect(await once(child, 'exit')).toEqual([0, null])
  expect((await serve(world)).token).toBe(token)
})

test.each(['ends its session', 'just vanishes'])(
  'a client that %s stops no child and loses no outcome',
  async (how) => {
    const held = gate()
    const world = await createWorld({ script: () => held.pass().then(() => 'late') })
    const runtime = await world.runtime()
    const { connect } = await serve(world)
    const first = await connect()
    first.call('subagent', { prompt: 'slow' }).catch(() => {})
    await held.reached

    if (how === 'ends its session') await first.transport.terminateSession()
    await first.client.close()
    const second = await connect()
    const settled = new Promise((resolve) => runtime.on('subagent/end', resolve))
    held.open()
    await settled

    expect((await second.call('wait_agent')).notices).toMatchObject([{ stop_reason: 'completed', output: 'late' }])
  },
)
