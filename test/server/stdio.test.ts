import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { JSONRPCMessageSchema, ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { expect, onTestFinished, test } from 'vitest'
import { SERVER } from '../support/mcp-host.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'

const writer: Script = ({ results }) =>
  results[0] ?? { calls: [{ name: 'write_file', input: { path: 'note.txt', content: 'here' } }] }

test('stdout carries nothing but MCP, even with a chatty plugin and bad lines on stdin', async () => {
  const world = await createWorld({ settings: { plugins: ['chatty.mjs'] }, script: () => 'two\u2028lines' })
  world.write(join(world.home, 'chatty.mjs'), 'export default () => { console.log("log"); console.info("info") }')
  const server = spawn(process.execPath, [SERVER], {
    cwd: world.workspace,
    env: { ...world.env, SUBAGENT_RUNTIME: 'embedded' },
  })
  onTestFinished(() => void server.kill())
  let stdout = ''
  server.stdout.setEncoding('utf8').on('data', (text) => (stdout += text))
  const request = (id: number, method: string, params: object) => JSON.stringify({ jsonrpc: '2.0', id, method, params })
  const start = (id: number, more = {}) =>
    request(id, 'tools/call', { name: 'subagent', arguments: { prompt: 'go', ...more } })
  // Too deep for JSON.stringify, so no SDK client could send it.
  const abyss = `${'{"a":'.repeat(100_000)}1${'}'.repeat(100_000)}`
  const lines = [
    request(0, 'initialize', {
      protocolVersion: '2025-06-18',
      capabilities: {},
      clientInfo: { name: 'raw', version: '1' },
    }),
    'not json',
    '',
    start(1, { output_schema: 'ABYSS' }).replace('"ABYSS"', abyss),
    JSON.stringify({ jsonrpc: '2.0', id: 2, method: 'tools/call', params: 'subagent' }),
    start(3),
  ]

  server.stdin.write(`${lines.join('\r\n')}\r\n`)
  await expect.poll(() => stdout).toContain('ended: completed')
  server.stdin.end()

  expect(await once(server, 'close')).toEqual([0, null])
  const replies = stdout
    .trimEnd()
    // As Node 24's readline does.
    .split(/[\n\u2028]/)
    .map((line) => JSONRPCMessageSchema.parse(JSON.parse(line)))
  const replyTo = (id?: number) => replies.find((reply) => (reply as { id?: number }).id === id)
  expect(replies).toHaveLength(5)
  expect(replyTo(undefined)).toMatchObject({ error: { code: -32700 } })
  expect(replyTo(1)).toMatchObject({
    result: { content: [{ text: expect.stringMatching(/^LIMIT_EXCEEDED: .*32 levels/) }] },
  })
  expect(replyTo(2)).toMatchObject({ error: { code: -32600 } })
  expect(world.logs()).toHaveLength(1)
})

test("a server started in the home directory works in the host's first usable root", async () => {
  const world = await createWorld({ script: writer })
  await world.runtime()
  const client = new Client({ name: 'desktop', version: '1' }, { capabilities: { roots: {} } })
  const uris = [
    'file://elsewhere/share',
    pathToFileURL(join(world.root, 'gone')).href,
    pathToFileURL(world.workspace).href,
  ]
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: uris.map((uri) => ({ uri })) }))
  const host = await world.server({ client, cwd: world.home })

  const { text } = await host.call('subagent', { prompt: 'write' })

  expect(text).not.toContain('scratch')
  expect(readFileSync(join(world.workspace, 'note.txt'), 'utf8')).toBe('here')
})

test('with no root it works in a scratch workspace, and both forms of a result say so', async () => {
  const world = await createWorld({ script: writer })
  await world.runtime()
  const host = await world.server({ cwd: world.home })

  for (const run_in_background of [false, true]) {
    const { text, structured } = await host.call('subagent', { prompt: 'write', run_in_background })
    for (const form of [text, JSON.stringify(structured)]) expect(form).toMatch(/scratch workspace.*SUBAGENT_WORKSPACE/)
  }
  await host.call('wait_agent')
  expect(readFileSync(join(world.dataDir, 'scratch', 'note.txt'), 'utf8')).toBe('here')
})
