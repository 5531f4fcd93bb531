import { existsSync, mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { JSONRPCClient, JSONRPCServer, JSONRPCServerAndClient } from 'json-rpc-2.0'
import { expect, test } from 'vitest'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { SERVER } from '../support/mcp-host.ts'
import { claudeProgram } from './claude-code.ts'
import { HOSTS, isHost, setUp, toolResults, wiretap } from './hosts.ts'
import { installed } from './installed.ts'

type HostName = 'claude-code' | 'codex'

/** A host whose model delegates once, to a child that asks for a folder and then writes there. */
async function delegating(name: HostName, revision: string) {
  const { call, configFile } = HOSTS[name]
  const staged = await setUp(name, ['--approvals', 'ask'], {
    child: ({ results }) =>
      [
        { calls: [{ name: 'request_access', input: { write: folder, reason: 'The notes live there.' } }] },
        { calls: [{ name: 'write_file', input: { path: file, content: 'granted' } }] },
      ][results.length] ?? 'the child is done',
    host: (request) => (toolResults(request).length > 0 ? 'heard' : { calls: [call('subagent', { prompt: 'write' })] }),
  })
  const { world } = staged
  const folder = join(world.root, 'notes')
  const file = join(folder, 'note.txt')
  mkdirSync(folder)
  const { entry, revisions } = wiretap(world, { isOld: revision !== '2026-07-28' })
  const config = join(world.home, configFile)
  world.write(config, readFileSync(config, 'utf8').replace(SERVER, entry))
  const result = () => toolResults(world.model.requests.findLast(isHost)!)[0]
  return { ...staged, folder, file, revisions, result }
}
type Staged = Awaited<ReturnType<typeof delegating>>

const ALLOW = { action: 'accept', content: { answer: 'Allow' } }

/** Runs one turn through the program's own protocol, and allows every form. Gives the forms' messages. */
async function allowInClaudeCode({ world, env }: Staged) {
  const { query } = await import(installed('claude-code/node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs'))
  const shown: string[] = []
  const onElicitation = async ({ message }: { message: string }) => (shown.push(message), ALLOW)
  const options = { cwd: world.workspace, env, pathToClaudeCodeExecutable: claudeProgram(), onElicitation }
  for await (const _ of query({ prompt: 'go', options: { ...options, settingSources: ['user'] } }));
  return shown
}

async function allowInCodex({ world, start }: Staged, approvalPolicy = 'on-request', sandbox = 'workspace-write') {
  const { host } = start([installed('codex/node_modules/.bin/codex'), 'app-server'])
  const client = new JSONRPCClient((message) => void host.stdin.write(`${JSON.stringify(message)}\n`))
  const codex = new JSONRPCServerAndClient(new JSONRPCServer(), client)
  const shown: string[] = []
  const completed = deferred<unknown>()
  codex.addMethod('mcpServer/elicitation/request', ({ message }) => (shown.push(message), ALLOW))
  codex.addMethod('turn/completed', completed.resolve)
  createInterface(host.stdout).on('line', (line) => void codex.receiveAndSend({ ...JSON.parse(line), jsonrpc: '2.0' }))

  await codex.request('initialize', { clientInfo: { name: 'test', title: 'test', version: '1' } })
  codex.notify('initialized', undefined)
  const { thread } = await codex.request('thread/start', { cwd: world.workspace, approvalPolicy, sandbox })
  await codex.request('turn/start', { threadId: thread.id, input: [{ type: 'text', text: 'go', text_elements: [] }] })
  await completed.promise
  return shown
}

const openRequests = async ({ world }: Staged) => JSON.parse((await world.cli(['approvals', '--json'])).stdout).requests

// Codex's handshake offers nothing later than 2025-06-18, which asks in the same way as 2025-11-25.
const WAYS = [
  ['claude-code', '2026-07-28', 2],
  ['claude-code', '2025-11-25', 1],
  ['codex', '2026-07-28', 2],
  ['codex', '2025-06-18', 1],
] as const

test.each(WAYS)(
  "a request is allowed in %s's form on revision %s, and the child writes",
  async (name, revision, calls) => {
    const staged = await delegating(name, revision)

    const shown = await (name === 'codex' ? allowInCodex(staged) : allowInClaudeCode(staged))

    expect(shown.map((message) => message.replaceAll('\n', ''))).toEqual([expect.stringContaining(staged.folder)])
    expect(staged.revisions()).toEqual(Array(calls).fill(revision))
    expect(readFileSync(staged.file, 'utf8')).toBe('granted')
    expect(staged.result()).toContain('the child is done')
    expect(staged.world.logs()).toHaveLength(1)
  },
)

test.each(WAYS)(
  'headless %s cancels on revision %s, which leaves the request to a command',
  async (name, revision, calls) => {
    const staged = await delegating(name, revision)
    const { host, ended } = staged.start(HOSTS[name].command())
    host.stdin.end()
    expect((await ended)[0]).toBe(0)

    const [{ request_id, agent_id }] = await openRequests(staged)
    expect(staged.revisions()).toEqual(Array(calls).fill(revision))
    expect(staged.result()).toContain(`subagent-mcp approve ${request_id}`)
    expect(existsSync(staged.file)).toBe(false)

    expect(await staged.world.cli(['approve', request_id])).toMatchObject({ code: 0 })
    await staged.world.cli(['wait', agent_id])
    expect(readFileSync(staged.file, 'utf8')).toBe('granted')
  },
)

test('Codex with full access and no approvals shows no form, and grants nothing', async () => {
  const staged = await delegating('codex', '2026-07-28')

  expect(await allowInCodex(staged, 'never', 'danger-full-access')).toEqual([])

  expect(staged.revisions()).toHaveLength(2)
  expect(existsSync(staged.file)).toBe(false)
  expect(staged.world.events(/sa_\w{10}/.exec(staged.result())![0])).not.toContainEqual(
    expect.objectContaining({ type: 'access-answered', granted: true }),
  )
})
