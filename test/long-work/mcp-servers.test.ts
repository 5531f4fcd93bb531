import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { IDLE_MS } from '../../src/providers/in-process/mcp/pool.ts'
import { serversOf } from '../../src/providers/in-process/mcp/servers.ts'
import { contextOf, startChild } from '../models/child.ts'
import { SERVER } from '../support/mcp-host.ts'
import { HOME } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

const NOTES = fileURLToPath(new URL('notes-server.js', import.meta.url))
const COMPLETED = { stopReason: 'completed' }

/** The prompt is the calls to make, one step each. */
function obey({ input, results }) {
  if (input.startsWith('Your tools returned')) return 'done'
  const call = JSON.parse(input)[results.length]
  return call ? { calls: [typeof call === 'string' ? { name: call } : call] } : 'done'
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0) && !/\) Z /.test(existsSync('/proc') ? readFileSync(`/proc/${pid}/stat`, 'utf8') : '')
  } catch {
    return false
  }
}

function notesIn(world) {
  const file = join(world.root, 'journal')
  const journal = () => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : [])
  const pids = () => journal().map(Number).filter(Boolean)
  return { entry: { command: process.execPath, args: [NOTES, file] }, journal, pids }
}

async function withServers(servers = (notes) => ({ notes }), options = {}) {
  const timers = vi.spyOn(globalThis, 'setTimeout')
  const child = await startChild(obey, options)
  const { entry, journal, pids } = notesIn(child.world)
  child.world.setSettings({ mcpServers: servers(entry) })
  /** Lets the idle time pass. */
  const idle = () => {
    for (const [index, [close, ms]] of timers.mock.calls.entries()) {
      const timer = timers.mock.results[index].value
      if (ms !== IDLE_MS || timer.hasRef() || timer._destroyed) continue
      clearTimeout(timer)
      close()
    }
  }
  onTestFinished(async () => {
    await child.runtime.close()
    idle()
    await expect.poll(() => pids().filter(isAlive)).toEqual([])
  })
  return Object.assign(child, {
    journal,
    pids,
    idle,
    offered: () => child.requests.at(-1).tools.filter((name) => name.startsWith('mcp__')),
    async call(...calls) {
      expect(await child.run(JSON.stringify(calls))).toEqual(COMPLETED)
      return child.requests.at(-1).results
    },
    another: async (start) => (await child.runtime.start({ prompt: '[]', ...start })).result,
  })
}

describe('a server on stdio', () => {
  test('starts on first use, is shared, and is closed when idle', async () => {
    const child = await withServers((notes) => ({ notes, off: { ...notes, disabled: true } }))
    await child.another({ tools: ['grep'] })
    await child.another({ denyTools: ['mcp__notes'] })
    expect(child.pids()).toEqual([])

    await Promise.all([child.another(), child.another()])
    const [seen] = await child.call('mcp__notes__look')
    expect(child.pids()).toEqual([JSON.parse(seen).pid])

    await vi.waitFor(() => (child.idle(), expect(child.pids().filter(isAlive)).toEqual([])), 30_000)
    await child.call('mcp__notes__look')
    expect(child.pids()).toHaveLength(2)
  })

  test("runs in the workspace with its own variables, none of the connection's secrets and no right to delegate", async () => {
    const own = {
      GIVEN: '${OPENAI_API_KEY}',
      CURSOR: `\${env:${HOME}}`,
      FALLBACK: '${UNSET:-plain}',
      SUBAGENT_PARENT_DEPTH: '0',
    }
    const child = await withServers((notes) => ({ notes: { ...notes, env: own } }))
    const { cwd, env } = JSON.parse((await child.call('mcp__notes__look'))[0])
    expect(cwd).toBe(child.cwd)
    expect(env).toMatchObject({ GIVEN: 'dummy-key', CURSOR: child.world.home, FALLBACK: 'plain' })
    expect(env).toMatchObject({ SUBAGENT_PARENT_DEPTH: '999999999', SUBAGENT_SANDBOX: 'read-only' })
    expect(Object.keys(env).filter((name) => name.includes('KEY'))).toEqual([])
  })

  test('takes variables from its envFile, and fills in those of editors', async () => {
    const env = {
      BOTH: 'entry',
      FOLDER: '${workspaceFolder}',
      BARE: `$${HOME}`,
      PASSWORD: '$ECRET',
      CODE: `{env:${HOME}}`,
    }
    const child = await withServers((notes) => ({ notes: { ...notes, env, envFile: '${userHome}/notes.env' } }))
    const { home } = child.world
    child.world.write(join(home, 'notes.env'), '\ufeffFILE="two words"\r\n# remark\r\nBOTH=file\r\n')
    expect(JSON.parse((await child.call('mcp__notes__look'))[0]).env).toMatchObject({
      FILE: 'two words',
      BOTH: 'entry',
      FOLDER: child.cwd,
      BARE: home,
      PASSWORD: '$ECRET',
      CODE: home,
    })
  })

  test('is started again after a crash, and the call that it died in is not repeated', async () => {
    const child = await withServers()
    const [crash, look] = await child.call('mcp__notes__crash', 'mcp__notes__look')
    expect(crash).toMatch(/exited with code 3.*may have taken effect/)
    expect(child.pids()).toEqual([expect.any(Number), JSON.parse(look).pid])
  })

  test('is told to cancel a call when the child is interrupted', async () => {
    const child = await withServers()
    await child.send('["mcp__notes__look", "mcp__notes__hang"]')
    await expect.poll(child.journal).toContain('hanging')
    await child.interrupt()
    expect((await child.run()).stopReason).toBe('aborted')
    await child.call('mcp__notes__look')
    expect(child.journal().slice(1)).toEqual(['hanging', 'cancelled'])
  })

  test('that never answers does not hold up an interrupt', async () => {
    const mute = 'require("fs").appendFileSync(process.argv[1], process.pid + "\\n"); process.stdin.resume()'
    const child = await withServers((notes) => ({ mute: { ...notes, args: ['-e', mute, notes.args[1]] } }))
    await child.send('[]')
    await expect.poll(child.pids).toHaveLength(1)
    await child.interrupt()
    expect(await child.settled()).toMatchObject({ stop_reason: 'aborted' })
    expect(child.requests).toEqual([])
  })

  test('does not outlive a runtime that is killed', async () => {
    const world = await createWorld({ script: obey })
    const { entry, journal, pids } = notesIn(world)
    world.setSettings({ mcpServers: { notes: { ...entry, env: { STAY: '1' } } } })
    const host = await world.server({ env: { SUBAGENT_RUNTIME: 'embedded' } })
    await host.call('subagent', { prompt: '["mcp__notes__hang"]', run_in_background: true })
    await expect.poll(journal).toContain('hanging')
    process.kill((await runtimeStatus(world.dataDir)).pid, 'SIGKILL')
    await expect.poll(() => pids().filter(isAlive)).toEqual([])
  })
})

describe('its tools', () => {
  test('get distinct names that every API takes', async () => {
    const child = await withServers((notes) => ({ 'my.notes__é': notes }))
    await child.call()
    const names = child.offered()
    expect(new Set(names).size).toBe(7)
    for (const name of names) expect(name).toMatch(/^(?=.{1,64}$)mcp__my_notes__[\w-]+$/)
    expect(await child.call(...names.slice(-3))).toEqual(['dot', 'underscore', 'long'])
  })

  test('are subject to filters, in our spelling or the original', async () => {
    const child = await withServers()
    await child.another({ tools: ['mcp__notes__look', 'mcp__notes__echo'], denyTools: ['mcp__notes__echo'] })
    expect(child.offered()).toEqual(['mcp__notes__look'])
    await child.another({ tools: ['mcp__notes'], denyTools: ['mcp__notes__a.b'] })
    expect(child.offered()).toHaveLength(6)
    await child.another({ tools: ['mcp__notes__l*k', 'mcp__notes__ech*'], denyTools: ['mcp__notes__e*'] })
    expect(child.offered()).toEqual(['mcp__notes__look'])
    await child.another({ denyTools: ['mcp__*'] })
    expect(child.offered()).toEqual([])
    const { denied } = await child.another({ prompt: '["mcp__notes__crash"]', tools: ['mcp__notes__look'] })
    expect(denied).toEqual([expect.stringContaining('mcp__notes__crash')])
    await expect(child.another({ tools: ['mcp__other'] })).rejects.toThrow(/INVALID_ARGUMENT.*mcp__notes/)
  })

  test('reach a read-only child only if they are marked read-only', async () => {
    const child = await withServers()
    const { denied } = await child.another({ prompt: '["mcp__notes__crash"]', sandbox: 'read-only' })
    expect(child.offered()).toEqual(['mcp__notes__look'])
    expect(denied).toEqual(['mcp__notes__crash: not allowed by the read-only sandbox'])
    expect(child.pids().filter(isAlive)).toHaveLength(1)
  })

  test("are only those that the server's entry allows", async () => {
    const limits = { includeTools: ['look', 'echo', 'a*'], disabledTools: ['echo', 'a.b'] }
    const child = await withServers((notes) => ({ notes: { ...notes, ...limits } }))
    expect(await child.call('mcp__notes__Echo')).toEqual([expect.stringContaining('There is no tool')])
    expect(child.offered()).toEqual(['mcp__notes__look', 'mcp__notes__a_b'])
  })

  test('get their arguments as their schema has them, and none that they would drop', async () => {
    const properties = { path: { type: 'string' }, maxRows: { type: 'integer' } }
    const child = await withServers((notes) => ({
      notes: { ...notes, env: { SCHEMA: JSON.stringify({ type: 'object', properties }) } },
    }))
    const results = await child.call(
      { name: 'mcp__notes__a_b', input: { file_path: '10', max_rows: '10' } },
      { name: 'mcp__notes__a_b', input: { path: 'a', dry_run: true } },
    )
    expect(results).toEqual(['{"path":"10","maxRows":10}', expect.stringMatching(/Not run.*"dry_run".*path, maxRows/)])
  })

  test("are cancelled at their server's timeout, and the child goes on", async () => {
    const child = await withServers((notes) => ({ notes: { ...notes, timeout: 0.05 } }))
    expect(await child.call('mcp__notes__hang')).toEqual([expect.stringContaining("server's timeout of 0.05 s")])
    await expect.poll(child.journal).toContain('cancelled')
  })

  test('show the model the images that they return', async () => {
    const data = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='
    const child = await withServers()
    await child.call({
      name: 'mcp__notes__echo',
      input: { content: [{ type: 'image', mimeType: 'image/jpeg', data }] },
    })
    expect(JSON.stringify(child.requests.at(-1))).toContain(`data:image/png;base64,${data}`)
  })

  test('give results as bounded text', async () => {
    const child = await withServers()
    const echo = (input) => ({ name: 'mcp__notes__echo', input })
    const [long, image, value, failed] = await child.call(
      echo({ content: [{ type: 'text', text: `START${'x'.repeat(30_000)}END` }] }),
      echo({ content: [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }] }),
      echo({ content: [], structuredContent: { n: 1 } }),
      echo({ content: [{ type: 'resource', resource: { uri: 'note:1', text: 'gone' } }], isError: true }),
    )
    expect(long).toMatch(/^STARTx+\[… \d+ bytes cut to fit …\]x+END$/)
    expect(long.length).toBeLessThanOrEqual(24_000)
    expect([image, value, failed]).toEqual([expect.stringContaining('image/png left out'), '{"n":1}', '[note:1]\ngone'])
    expect(child.facts('tool-result').map(({ isError }) => isError)).toEqual([undefined, undefined, undefined, true])
  })
})

describe('a server on HTTP', () => {
  async function remote(ssePath = '/sse') {
    const sessions = new Map()
    const http = createServer(async (request, response) => {
      if (request.headers.authorization !== 'Bearer dummy-key') {
        return response.writeHead(403).end(`Unknown: ${request.headers.authorization}`)
      }
      const url = new URL(request.url, 'http://127.0.0.1')
      const id = request.headers['mcp-session-id'] ?? url.searchParams.get('sessionId')
      if (id && !sessions.has(id)) return response.writeHead(404).end()
      if (url.pathname === '/post') return sessions.get(id).handlePostMessage(request, response)
      if (id) return sessions.get(id).handleRequest(request, response)

      if (request.method === 'GET' && url.pathname !== ssePath) return response.writeHead(405).end()

      const server = new McpServer({ name: 'remote', version: '1' })
      server.registerTool('hello', {}, () => ({ content: [{ type: 'text', text: 'hi' }] }))
      const next = randomUUID()
      const transport =
        url.pathname === ssePath
          ? new SSEServerTransport('/post', response)
          : new StreamableHTTPServerTransport({ sessionIdGenerator: () => next })
      sessions.set(transport.sessionId ?? next, transport)
      await server.connect(transport)
      await transport.handleRequest?.(request, response)
    })
    await once(http.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => http.close().closeAllConnections())
    return { url: `http://127.0.0.1:${http.address().port}`, sessions }
  }

  test.for([undefined, 'sse'])('of type %s gets its headers, and a new session after it restarts', async (type) => {
    const { url, sessions } = await remote()
    const headers = { Authorization: 'Bearer ${OPENAI_API_KEY}' }
    const child = await withServers(() => ({ remote: { type, url: `${url}/${type ?? 'mcp'}`, headers } }))
    expect(await child.call('mcp__remote__hello')).toEqual(['hi'])
    sessions.clear()
    expect(await child.call('mcp__remote__hello')).toEqual(['hi'])
  })

  test.for(['/sse', 'nowhere'])('at /sse needs no type, with the older protocol served at %s', async (ssePath) => {
    const { url } = await remote(ssePath)
    const entry = { serverUrl: `${url}/sse`, bearer_token_env_var: 'OPENAI_API_KEY' }
    const child = await withServers(() => ({ remote: entry }))
    expect(await child.call('mcp__remote__hello')).toEqual(['hi'])
  })

  test('that refuses is a note without the token', async () => {
    const { url } = await remote()
    const child = await withServers(() => ({ remote: { url, headers: { Authorization: 'Bearer wrong-token' } } }))
    expect((await child.another()).notes).toEqual([expect.stringMatching(/HTTP 403.*Unknown: Bearer \[secret\]/)])
  })
})

describe('a server that cannot be used', () => {
  test('is a note in the settlement, and the others still serve', async () => {
    const dies = 'console.error("bad " + process.env.TOKEN); process.exit(2)'
    const child = await withServers((notes) => ({
      missing: { command: 'no-such-program' },
      dies: { command: process.execPath, args: ['-e', dies], env: { TOKEN: 'dummy-token' } },
      empty: {},
      astray: { ...notes, cwd: 'nowhere' },
      notes,
    }))
    const { stop_reason, notes } = await child.another()
    expect(stop_reason).toBe('completed')
    expect(notes.toSorted()).toEqual([
      expect.stringMatching(/"astray": its cwd .*home.nowhere is not a folder/),
      expect.stringMatching(/"dies": it exited with code 2, after printing: bad \[secret\]/),
      expect.stringMatching(/"empty": it has neither a "command" nor a "url"/),
      expect.stringMatching(/"missing": the program "no-such-program" was not found.*mcpServers\.missing in .*config/),
    ])
    expect(child.offered()).toContain('mcp__notes__look')
  })

  test('includes our own, through which a child would act as the root', async () => {
    const child = await withServers(() => ({ again: { command: process.execPath, args: [SERVER] } }))
    expect((await child.another()).notes).toEqual([expect.stringContaining('it is subagent-mcp itself')])
    expect(child.offered()).toEqual([])
  })

  const [command, url] = ['server', 'http://127.0.0.1:1']
  test.for([
    [{ a: {} }, /neither a "command" nor a "url"/],
    [{ a: { command, url } }, /"url" is for a server on HTTP/],
    [{ a: { command, type: 'http' } }, /"type" is for a server on HTTP/],
    [{ a: { command, headers: {} } }, /"headers" is for a server on HTTP/],
    [{ a: { url, env: {} } }, /"env" is for a program/],
    [{ a: { url, type: 'stdio' } }, /"type" is for a program/],
    [{ a: { url: '${UNSET}/mcp' } }, /once its variables are filled in/],
    [{ a: { command, env: { KEY: '${input:key}' } } }, /nobody can be asked for its \$\{input:key\}/],
    [{ a: { command, envFile: 'none.env' } }, /envFile (\w:)?[\\/]config[\\/]none\.env cannot be read \(ENOENT\)/],
    [{ 'a.': { url }, a: { url } }, /as mcpServers\.a\. does/],
  ])('has a named problem if its entry is %j', ([mcpServers, cause]) => {
    const context = contextOf({ model: 'ollama/m', mcpServers })
    expect(serversOf(context).at(-1)).toMatchObject({ name: 'a', problem: expect.stringMatching(cause) })
  })
})
