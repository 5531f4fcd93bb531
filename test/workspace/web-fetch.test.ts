import dns from 'node:dns'
import { once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import { syncBuiltinESMExports } from 'node:module'
import type { AddressInfo } from 'node:net'
import { gzipSync } from 'node:zlib'
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest'
import { workspaceTools } from '../../src/providers/in-process/workspace/tools.ts'
import { guardedLookup, isPrivateAddress } from '../../src/providers/in-process/workspace/web-access.ts'
import { combineFilters } from '../../src/runtime/contract/tool-filter.ts'
import { createWorld } from '../support/world.ts'
import { makeChild } from './child.ts'

const failure = (pattern) => ({ isError: true, text: expect.stringMatching(pattern) })

// No name is really looked up. `<address>.example` stands for that address, and any other name for loopback.
const realLookup = dns.lookup
dns.lookup = (name, options, done = options) => {
  const address = /^([\d.]+)\.example$/.exec(name)?.[1] ?? '127.0.0.1'
  if (name === 'unknown.test') done(Object.assign(new Error('getaddrinfo ENOTFOUND'), { code: 'ENOTFOUND' }))
  else if (options.all) done(null, [{ address, family: 4 }])
  else done(null, address, 4)
}
syncBuiltinESMExports()
afterAll(() => {
  dns.lookup = realLookup
  syncBuiltinESMExports()
})

async function serve(answer: RequestListener) {
  const asked: unknown[] = []
  const server = createServer((request, response) => {
    asked.push(request.url)
    answer(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  return { asked, port, host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}/` }
}

/** A child that may reach one server. */
async function reaching(answer: RequestListener) {
  const site = await serve(answer)
  const child = makeChild({ allowedDomains: [site.host] })
  return { ...site, get: (input = {}, signal?) => child.call('web_fetch', { url: site.url, ...input }, signal) }
}

const sending =
  (type, body, status = 200): RequestListener =>
  (_, response) =>
    response.writeHead(status, { 'content-type': type }).end(body)

describe('what web_fetch shows', () => {
  it('is a page as quoted text, with its code, its tables and whole links', async () => {
    const html = `<title>T</title><style>p{}</style><body><h1>The API</h1><script>x()</script>
      <p>See <a href="../guide?a=1&amp;b">the guide</a>.<img src="data:image/png;base64,AAAA" alt="Logo">
      <pre>if a:\n    b</pre><table><tr><th>Name<th>Type<tr><td>id<td>int</table>`
    const { get, url } = await reaching(sending('text/html', html))
    const [title, ...lines] = (await get({ url: `${url}docs/api` })).text.split('\n')
    expect(title).toMatch(/docs\/api.*untrusted/)
    expect(lines.map((line) => line.trimEnd()).filter((line) => line !== '>')).toEqual([
      '> The API',
      `> See the guide [${url}guide?a=1&b].Logo`,
      '> if a:',
      '>     b',
      '> Name | Type |',
      '> id | int |',
    ])
  })

  it.each([
    ['text/plain; charset="ISO-8859-1"', Buffer.from('K\xf6ln \x80', 'latin1'), 'Köln €'],
    ['text/html', Buffer.from('<meta charset=Shift_JIS>\x93\xfa\x96\x7b', 'latin1'), '日本'],
    ['text/plain; charset=utf-8', Buffer.from('\ufeffKöln', 'utf16le'), 'Köln'],
    ['application/json; charset=nonsense', '{"a":"<b>ö"}', '{"a":"<b>ö"}'],
  ])('is decoded as %s says', async (type, body, text) => {
    const { get } = await reaching(sending(type, body))
    expect((await get()).text.split('\n').slice(1)).toEqual([`> ${text}`])
  })

  it("has links that start from the page's own base", async () => {
    const { get, url } = await reaching(sending('text/html', '<base href="/v2/"><a href="api">API</a>'))
    expect((await get()).text).toContain(`${url}v2/api`)
  })

  it('comes in pages that lose nothing', async () => {
    const text = `${'😀\n'.repeat(9000)}${'😀'.repeat(20_000)}`
    const { get } = await reaching(sending('text/plain', text))
    let read = ''
    for (let offset = 0; !Number.isNaN(offset); ) {
      const page = (await get({ offset })).text
      expect(page.length).toBeLessThanOrEqual(24_000)
      read += page.match(/(?<=^> ).*/gm)?.join('\n')
      offset = Number(/Continue with offset (\d+)/.exec(page)?.[1])
    }
    expect(read).toBe(text)
  })

  it('is an image as a file, whatever type the server gives', async () => {
    const png = Buffer.from('\x89PNG\r\n\x1a\n\0', 'latin1')
    const { get, url } = await reaching(sending('application/octet-stream', png))
    expect((await get()).files).toEqual([{ path: url, mediaType: 'image/png', data: png.toString('base64') }])
  })

  it('ends at 20 MB, however well that was compressed', async () => {
    const { get, url } = await reaching((request, response) => {
      const body = Buffer.alloc(21 * 2 ** 20, request.url === '/pdf' ? '%PDF-1' : 'a')
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(body, { level: 1 }))
    })
    expect((await get()).text).toMatch(/first 20 MB/)
    expect(await get({ url: `${url}pdf` })).toEqual(failure(/pdf.* over 20 MB/))
  })

  it('is the HTML itself where that cannot be converted', async () => {
    const { get } = await reaching(sending('text/html', `${'<b>'.repeat(20_000)}deep`))
    expect((await get()).text).toMatch(/too deeply nested.*\n> <b><b>/)
  })

  it.each([
    [sending('text/html', '<p>Gone away', 404), /HTTP 404.*untrusted.*\n> Gone away/],
    [sending('application/zip', 'PK\0\0'), /not text/],
    [(request) => request.socket.destroy(), /request to 127.* failed: other side closed/],
    [(_, response) => response.writeHead(302, { location: '/' }).end(), /more than 10 times/],
    [(_, response) => response.writeHead(302, { location: 'data:,a' }).end(), /redirects to must start with http/],
  ])('is the cause of a failure (%#)', async (answer, why) => {
    expect(await (await reaching(answer)).get()).toEqual(failure(why))
  })

  it('is nothing from a server that never finishes, after the time limit or an interrupt', async () => {
    const [limit, interrupt] = [new AbortController(), new AbortController()]
    const { get, url } = await reaching((request, response) =>
      response.write('a', () => (request.url === '/' ? interrupt : limit).abort()),
    )
    expect(await get({}, interrupt.signal)).toEqual(failure(/interrupted/))
    vi.spyOn(AbortSignal, 'timeout').mockReturnValueOnce(limit.signal)
    expect(await get({ url: `${url}slow` })).toEqual(failure(/within 30 seconds/))
  })
})

describe('where web_fetch may go', () => {
  it('is checked at each redirect, and a refusal is recorded', async () => {
    const other = await serve(sending('text/plain', 'other'))
    const site = await serve((request, response) =>
      response.writeHead(302, { location: request.url === '/' ? '/next' : other.url }).end(),
    )
    const { call, facts } = makeChild({ allowedDomains: [site.host] })
    expect(await call('web_fetch', { url: other.url })).toEqual(failure(/not an allowed host.*allowedDomains/))
    expect(await call('web_fetch', { url: site.url })).toEqual(failure(/redirects: it is not an allowed host/))
    expect([site.asked, other.asked]).toEqual([['/', '/next'], []])
    expect(facts).toEqual([1, 2].map(() => ({ type: 'denied', what: `web_fetch ${other.host}` })))
    expect((await makeChild({ sandbox: 'full-access' }).call('web_fetch', { url: site.url })).text).toMatch(/> other/)
  })

  it('is loopback by an allowed name only if that address is listed too', async () => {
    const site = await serve(sending('text/plain', 'local'))
    const url = `http://docs.site.test:${site.port}/`
    // First, so that a connection that is kept open would be there to misuse.
    const listed = makeChild({ allowedDomains: ['*.site.test', site.host] })
    expect((await listed.call('web_fetch', { url })).text).toMatch(/> local/)
    const { call, facts } = makeChild({ allowedDomains: ['*.site.test'] })
    expect(await call('web_fetch', { url })).toEqual(failure(/local or private address/))
    expect(site.asked).toHaveLength(1)
    expect(facts).toEqual([{ type: 'denied', what: `web_fetch docs.site.test:${site.port}` }])
  })

  // Only the lookup runs here, and nothing connects.
  it.each(['10.1.2.3', '172.16.0.1', '192.168.1.1'])('is %s by name only if it is listed', async (address) => {
    const isRefused = async (allowedDomains) => {
      const name = `${address}.example`
      const lookup = guardedLookup(new URL(`https://${name}`), makeChild({ allowedDomains }).scope)
      return isPrivateAddress(await new Promise((resolve) => lookup!(name, {}, resolve)))
    }
    expect([await isRefused(['*.example']), await isRefused(['*.example', address])]).toEqual([true, false])
  })

  it('is through the connection’s proxy, which is no way round the check', async () => {
    const proxy = await serve(sending('text/plain', 'by proxy'))
    const { call, scope } = makeChild({ allowedDomains: ['unknown.test', 'local.test'] })
    Object.assign(scope.context.env, { HTTP_PROXY: `http://proxy.test:${proxy.port}` })
    const [unknown, local] = ['unknown', 'local'].map((name) => `http://${name}.test:${proxy.port}/`)
    expect((await call('web_fetch', { url: unknown })).text).toMatch(/> by proxy/)
    expect(await call('web_fetch', { url: local })).toEqual(failure(/local or private address/))
    expect(proxy.asked).toEqual([unknown])
  })
})

describe('web_fetch is offered', () => {
  const isOffered = (options, ...filters) =>
    workspaceTools({ ...makeChild(options).scope, record() {} }, combineFilters(...filters)).some(
      ({ name }) => name === 'web_fetch',
    )
  const online = { allowedDomains: ['site.test'] }

  it('only where it can reach a host', () => {
    expect([{}, online, { sandbox: 'full-access' }].map((options) => isOffered(options))).toEqual([false, true, true])
  })

  it('to a child without the shell only by name, which a descendant cannot give itself', () => {
    expect(isOffered(online, { deny: ['shell'] })).toBe(false)
    expect(isOffered(online, { allow: ['read_file'] })).toBe(false)
    expect(isOffered(online, { allow: ['web_fetch'], deny: ['shell'] })).toBe(true)
    expect(isOffered(online, { deny: ['shell'] }, { allow: ['web_fetch'] })).toBe(false)
  })

  it('or else the parent is told why, if it was asked for', () => {
    const record = vi.fn()
    expect(workspaceTools({ ...makeChild().scope, record }, { allow: ['web_fetch'] })).toEqual([])
    expect(record.mock.calls).toEqual([[{ type: 'note', text: expect.stringMatching(/no web_fetch.*allowedDomains/) }]])
  })

  it('to a child whose filter names it, and its settlement has the refusals', async () => {
    const [site, other] = [await serve(sending('text/html', '<p>pelican')), await serve(sending('text/html', ''))]
    const calls = [site, other].map(({ url }) => ({ name: 'web_fetch', input: { url } }))
    const world = await createWorld({
      settings: { allowedDomains: [site.host] },
      script: ({ results }) => (results.length > 0 ? results.join() : { calls }),
    })
    const { result } = await (await world.runtime()).start({ prompt: 'Look it up', tools: ['web_fetch'] })
    expect(await result).toMatchObject({
      output: expect.stringContaining('> pelican'),
      denied: [`web_fetch ${other.host}`],
    })
  })
})
