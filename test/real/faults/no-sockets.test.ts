import { execFile } from 'node:child_process'
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus, stopRuntime } from '../../../src/daemon/control.ts'
import { calling } from '../../durability/support.ts'
import { gate } from '../../support/gate.ts'
import { callerOf, SERVER } from '../../support/mcp-host.ts'
import { createWorld, type World } from '../../support/world.ts'

const VENDOR = '../../../node_modules/@anthropic-ai/sandbox-runtime/vendor'
/** The filter of a real host's sandbox. It also gives its command a pid namespace. */
const DENY_SOCKETS = fileURLToPath(new URL(`${VENDOR}/seccomp/${process.arch}/apply-seccomp`, import.meta.url))

async function confinedHost({ workspace: cwd, env, dataDir }: World, more = {}) {
  const client = new Client({ name: 'confined', version: '1' })
  const command = { command: DENY_SOCKETS, args: [process.execPath, SERVER] }
  await client.connect(new StdioClientTransport({ ...command, cwd, env: { ...env, ...more } }))
  onTestFinished(async () => {
    await stopRuntime(join(dataDir, 'no-sockets'))
    await client.close()
  })
  return { call: callerOf(client), close: () => client.close() }
}

test('a host without sockets works beside the ordinary runtime, and never on its logs', async () => {
  const held = gate()
  const world = await createWorld({
    script: ({ input }) => (input === 'slow' ? held.pass().then(() => 'late') : 'done'),
  })
  const apart = join(world.dataDir, 'no-sockets')
  const [free, confined] = await Promise.all([world.server(), confinedHost(world)])
  const outside = await free.call('subagent', { prompt: 'slow', run_in_background: true })

  const { agent_id, result, structured } = await confined.call('subagent', { prompt: 'x'.repeat(300_000) })

  expect([result.output, structured.notes]).toEqual(['done', [expect.stringContaining('SUBAGENT_NO_SOCKETS=1')]])
  expect(world.logs().filter((log) => log.startsWith(apart))).toEqual([world.logOf(agent_id)])
  const how = { cwd: world.workspace, env: world.env }
  expect((await promisify(execFile)(DENY_SOCKETS, [process.execPath, SERVER, 'ls'], how)).stdout).toContain(agent_id)
  expect((await world.cli(['ls'], { env: { SUBAGENT_NO_SOCKETS: '1' } })).stdout).toContain(agent_id)
  held.open()
  expect((await free.call('wait_agent')).notices).toMatchObject([{ agent_id: outside.agent_id, output: 'late' }])
  expect(readdirSync(join(apart, 'run')).sort()).toEqual(['1.fifo', '1.pid', '1.sock', 'secret'])
})

test('hosts without sockets share one embedded runtime, and one takes over when its host quits', async () => {
  const world = await createWorld({ script: ({ input }) => `re: ${input}` })
  const embedded = { SUBAGENT_RUNTIME: 'embedded' }
  const [first, second] = await Promise.all([confinedHost(world, embedded), confinedHost(world, embedded)])
  const { agent_id } = await first.call('subagent', { prompt: 'one' })
  expect((await second.call('list_agents')).agents).toMatchObject([{ agent_id }])

  await first.close()

  expect((await second.call('send_message', { agent_id, message: 'two', wait: true })).result.output).toBe('re: two')
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
})

test('a command runs in its sandbox there, and a note says what was not seen', async () => {
  const world = await createWorld({
    script: ({ results }) => results[0] ?? calling('shell', { command: 'echo hi > a.txt; echo no > ../out; echo ran' }),
  })
  const host = await confinedHost(world)

  const { result } = await host.call('subagent', { prompt: 'work' })

  expect(result).toMatchObject({
    output: expect.stringContaining('ran'),
    notes: [expect.stringContaining('unobserved')],
  })
  expect([join(world.workspace, 'a.txt'), join(world.root, 'out')].map(existsSync)).toEqual([true, false])
})
