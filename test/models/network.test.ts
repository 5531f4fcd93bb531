// A real proxy, and a TLS server with a private authority, on loopback. Only the proxy knows the name model.test.

import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer, request } from 'node:http'
import {
  type AddressInfo,
  connect,
  createServer as createTcpServer,
  type LookupFunction,
  type Server,
  type Socket,
} from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { createServer as createTlsServer } from 'node:tls'
import { fileURLToPath } from 'node:url'
import { afterAll, afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { Connection } from '../../src/providers/in-process/mcp/connection.ts'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { handshake } from '../../src/providers/in-process/models/endpoint/handshake.ts'
import { fetchFor, isDefaultRoute } from '../../src/providers/in-process/network.ts'
import { safeDiagnostic } from '../../src/runtime/contract/diagnostic.ts'
import { privateAuthority } from '../support/certificates.ts'
import { NO_KEEP_ALIVE, WINE } from '../support/system.ts'
import { createWorld } from '../support/world.ts'
import { contextOf } from './child.ts'

const folder = mkdtempSync(join(tmpdir(), 'sa-ca-'))
afterAll(() => rmSync(folder, { recursive: true }))
afterEach(() => void vi.unstubAllEnvs())

const { ca, cert, key } = privateAuthority('model.test')
const CA = join(folder, 'authority.pem')
const KEY_FILE = join(folder, 'server.key')
writeFileSync(CA, ca)
writeFileSync(KEY_FILE, key)

async function listen(server: Server) {
  const sockets = new Set<Socket>()
  server.on('connection', (socket) => sockets.add(socket))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return (server.address() as AddressInfo).port
}

function splice(near: Socket, port: number) {
  const far = connect(port, '127.0.0.1')
  near.on('error', () => {}).on('close', () => far.destroy())
  near.pipe(far.on('error', () => near.destroy())).pipe(near)
}

/** Puts TLS and a proxy in front of the plain server on `port`. */
async function front(port: number, { login = '', refusal = 0 } = {}) {
  const tlsPort = await listen(createTlsServer({ cert, key }, (socket) => splice(socket, port)))
  const seen: string[] = []
  const statusFor = ({ method, url, headers }) => {
    seen.push(`${method} ${url}`)
    return login && headers['proxy-authorization'] !== `Basic ${btoa(login)}` ? 407 : refusal
  }
  const proxy = createServer((incoming, response) => {
    const status = statusFor(incoming)
    if (status) return void response.writeHead(status).end()
    const { method, headers } = incoming
    const path = new URL(incoming.url).pathname
    incoming.pipe(
      request(`http://127.0.0.1:${port}${path}`, { method, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      ),
    )
  }).on('connect', (incoming, socket: Socket) => {
    const status = statusFor(incoming)
    if (status) return void socket.end(`HTTP/1.1 ${status} No\r\n\r\n`)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    splice(socket, tlsPort)
  })
  return { tlsPort, seen, proxy: `127.0.0.1:${await listen(proxy)}` }
}

const site = (body: unknown = 'hello') => listen(createServer((_, response) => response.end(JSON.stringify(body))))
const portOf = (url: string) => Number(new URL(url).port)
const failureOf = (env, url = 'https://model.test/') =>
  fetchFor(env)(url).then(
    () => undefined,
    (error) => error.cause,
  )
const CALLER = ({ results }) => results[0] ?? { calls: [{ name: 'read_file', input: { path: 'a.txt' } }] }

test.for([
  ['https', 'https_proxy', 'CONNECT model.test:443'],
  ['http', 'HTTP_PROXY', 'POST http://model.test/v1/chat/completions'],
])('a child reaches its model on %s through %s, with a login', async ([scheme, variable, line]) => {
  const world = await createWorld({ script: CALLER })
  world.write('a.txt', 'pelican')
  const { proxy, seen } = await front(portOf(world.model.url), { login: 'me:p@ss' })
  const env = {
    [variable]: `http://me:p%40ss@${proxy}`,
    SSL_CERT_FILE: CA,
    SUBAGENT_BASE_URL: `${scheme}://model.test`,
  }

  const { result } = await (await world.runtime({ env })).start({ prompt: 'go' })

  expect((await result).output).toContain('pelican')
  expect(seen).toContain(line)
  expect(world.model.requests[0].headers.authorization).toBe(`Bearer ${world.env.SUBAGENT_API_KEY}`)
})

test('a response that breaks in a tunnel is asked for again, and one that hangs can be interrupted', async () => {
  const replies = [
    { reasoning: 'hm', after: 'break' },
    { text: 'so', after: 'hang' },
  ] as const
  const world = await createWorld({ script: () => replies[world.model.requests.length - 1] })
  const { proxy } = await front(portOf(world.model.url))
  const env = { HTTPS_PROXY: proxy, SSL_CERT_FILE: CA, SUBAGENT_BASE_URL: 'https://model.test' }
  const runtime = await world.runtime({ env })

  const { id } = await runtime.startContinuable({ prompt: 'go' })
  await expect.poll(() => world.model.requests.length).toBe(2)
  await runtime.interrupt(id)

  await world.model.requests[1].closed
  expect(await runtime.wait([id])).toMatchObject([{ stop_reason: 'aborted' }])
})

test('each server of one built runtime has its own proxy and authority', async () => {
  const world = await createWorld()
  if (WINE) world.setSettings({ plugins: [fileURLToPath(NO_KEEP_ALIVE)] })
  const { tlsPort, proxy, seen } = await front(portOf(world.model.url))
  const direct = { SUBAGENT_BASE_URL: `https://127.0.0.1:${tlsPort}` }
  const proxied = { SUBAGENT_BASE_URL: 'https://model.test', HTTPS_PROXY: proxy, NODE_EXTRA_CA_CERTS: CA }
  const run = async (env) => JSON.stringify(await (await world.server({ env })).call('subagent', { prompt: 'go' }))

  // The first one launches the runtime, which so has neither.
  expect(await run(direct)).toMatch(/certificate.*NODE_EXTRA_CA_CERTS/)
  expect(await run(proxied)).toContain('completed')

  expect([world.model.requests.length, seen[0]]).toEqual([1, 'CONNECT model.test:443'])
})

test("the runtime's own proxy and authority count for nothing", async () => {
  const { proxy, seen, tlsPort } = await front(await site())
  vi.stubEnv('HTTPS_PROXY', `http://${proxy}`)
  vi.stubEnv('NODE_EXTRA_CA_CERTS', CA)
  const url = `https://model.test:${tlsPort}`
  await expect(fetchFor({}, { lookup })(url)).rejects.toHaveProperty(
    'cause.message',
    expect.stringMatching(/certificate/),
  )
  expect(await (await fetchFor({ SSL_CERT_FILE: CA }, { lookup })(url)).json()).toBe('hello')
  expect(seen).toEqual([])
  expect(isDefaultRoute(new URL(url), {})).toBe(false)
})

const lookup: LookupFunction = (_name, _options, found) => found(null, [{ address: '127.0.0.1', family: 4 }])

test.for([
  ['model.test', { NO_PROXY: 'other.test, model.test' }, false],
  ['model.test', { no_proxy: '.test' }, false],
  ['model.test', { NO_PROXY: 'a,*' }, false],
  ['model.test', { NO_PROXY: 'del.test' }, true],
  ['127.0.0.1', {}, false],
  ['localhost', {}, false],
] as const)('%s with %j is proxied: %s', async ([host, env, isProxied]) => {
  const port = await site()
  const { proxy, seen } = await front(port)
  const response = await fetchFor({ http_proxy: proxy, ...env }, { lookup })(`http://${host}:${port}/`)
  expect(await response.json()).toBe('hello')
  expect(seen.length > 0).toBe(isProxied)
})

test('a SOCKS proxy is given the name to resolve', async () => {
  const { tlsPort } = await front(await site())
  let asked = ''
  const socks = createTcpServer(async (socket) => {
    await once(socket, 'data')
    socket.write(Buffer.of(5, 0))
    asked = String(await once(socket, 'data'))
    socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0))
    splice(socket, tlsPort)
  })
  const env = { HTTPS_PROXY: `socks5h://127.0.0.1:${await listen(socks)}`, SSL_CERT_FILE: CA }
  expect(await (await fetchFor(env)('https://model.test/')).json()).toBe('hello')
  expect(asked).toContain('model.test')
})

test('NO_PROXY takes a range of addresses', () => {
  const env = { HTTP_PROXY: 'http://127.0.0.1:1', NO_PROXY: '192.0.2.0/25' }
  const isDirect = (host: string) => isDefaultRoute(new URL(`http://${host}`), env)
  expect(['192.0.2.7', '192.0.2.200', 'model.test'].map(isDirect)).toEqual([true, false, false])
})

test.for([
  ['wants a login', { login: 'a:b' }, '', /wants a login \(HTTP 407\).*HTTPS_PROXY/, false],
  ['refuses the login', { login: 'a:b' }, 'a:hunter22@', /refused the login \(HTTP 407\)/, false],
  ['says 401 for that', { refusal: 401 }, 'a:hunter22@', /refused the login \(HTTP 401\)/, false],
  ['forbids the host', { refusal: 403 }, '', /did not connect to model\.test \(HTTP 403\).*NO_PROXY/, false],
  ['cannot reach the host', { refusal: 502 }, '', /HTTP 502/, true],
] as const)('a proxy that %s is named as the cause', async ([, options, login, cause, transient]) => {
  const { proxy } = await front(await site(), options)
  const failure = await failureOf({ HTTPS_PROXY: `http://${login}${proxy}` })
  expect(failure).toMatchObject({ message: expect.stringMatching(cause), transient })
  expect(failure.message).not.toContain('hunter22')
})

test.for([
  [{ HTTPS_PROXY: 'http://127.0.0.1:1' }, /proxy 127\.0\.0\.1:1 of HTTPS_PROXY cannot be reached.*ECONNREFUSED/],
  [{ https_proxy: 'http://me:hunter22#@127.0.0.1:1' }, /^https_proxy is not the URL of a proxy/],
  [{ HTTPS_PROXY: 'ftp://me:hunter22@127.0.0.1:1' }, /^HTTPS_PROXY is not the URL of a proxy/],
])('a bad setting is named as the cause: %#', async ([env, cause]) => {
  const { message } = await failureOf(env)
  expect(message).toMatch(cause)
  expect(message).not.toContain('hunter22')
})

test.for([
  [{}, /unknown authority.*name its PEM file in NODE_EXTRA_CA_CERTS/],
  [{ SSL_CERT_FILE: join(folder, 'gone') }, /SSL_CERT_FILE .*cannot be read.*ENOENT/],
  [{ NODE_EXTRA_CA_CERTS: KEY_FILE }, /NODE_EXTRA_CA_CERTS .*no PEM certificate/],
] as const)('an unknown authority is named with its fix: %#', async ([env, cause]) => {
  const { proxy } = await front(await site())
  expect((await failureOf({ HTTPS_PROXY: proxy, ...env })).message).toMatch(cause)
})

test('a certificate file that is gone fails no request that does not need it', async () => {
  const { proxy } = await front(await site())
  const env = { HTTPS_PROXY: proxy, NODE_EXTRA_CA_CERTS: CA, SSL_CERT_FILE: join(folder, 'gone') }
  expect(await failureOf(env)).toBeUndefined()
})

test('a child whose proxy refuses its login fails at once, and says so', async () => {
  const world = await createWorld()
  const { proxy } = await front(portOf(world.model.url), { login: 'a:b' })
  const env = { HTTPS_PROXY: `http://a:hunter22@${proxy}`, SUBAGENT_BASE_URL: 'https://model.test' }
  const { result } = await (await world.runtime({ env })).start({ prompt: 'go' })
  expect((await result).diagnostic).toMatch(/refused the login \(HTTP 407\).*user:password@/)
})

test("a proxy's password is redacted in each form that it travels in", () => {
  const context = contextOf({}, { https_proxy: 'me:hunter%4022@proxy.test:3128' })
  const text = `hunter%4022 hunter@22 ${btoa('me:hunter@22')} proxy.test`
  expect(safeDiagnostic(text, context)).toBe('[secret] [secret] [secret] proxy.test')
})

test("doctor's handshake takes the same route", async () => {
  const { proxy } = await front(await site({ data: [{ id: 'm' }] }))
  const env = { HTTPS_PROXY: proxy, SUBAGENT_BASE_URL: 'https://model.test' }
  const shake = (more) =>
    handshake(chooseModel(contextOf({ model: 'compatible/m' }, { ...env, ...more }), {}), new AbortController().signal)
  expect(await shake({ NODE_EXTRA_CA_CERTS: CA })).toMatch(/lists m/)
  await expect(shake({ NODE_EXTRA_CA_CERTS: folder })).rejects.toThrow(/NODE_EXTRA_CA_CERTS.*PEM file\.$/)
})

test('an MCP server on HTTP is reached by the same route', async () => {
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== 'POST') return void response.writeHead(405).end()
    const { id, params } = (await json(incoming)) as { id?: number; params?: object }
    if (id === undefined) return void response.writeHead(202).end()
    const tools = [{ name: 'echo', inputSchema: { type: 'object' } }]
    const result = { ...params, capabilities: { tools: {} }, serverInfo: { name: 'lab', version: '1' }, tools }
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', id, result }))
  })
  const { proxy } = await front(await listen(server))
  const address = { type: 'http', url: 'https://model.test/mcp', headers: {} } as const
  const connection = new Connection(address, contextOf({}, { HTTPS_PROXY: proxy, NODE_EXTRA_CA_CERTS: CA }))
  onTestFinished(() => connection.close('done'))
  expect(await connection.listTools()).toMatchObject([{ name: 'echo' }])
})
