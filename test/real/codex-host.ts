// The real Codex as a host with several threads, driven as its editor extension does.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { JSONRPCClient, JSONRPCServer, JSONRPCServerAndClient } from 'json-rpc-2.0'
import { onTestFinished } from 'vitest'
import { deferred } from '../../src/runtime/util/deferred.ts'
import type { World } from '../support/world.ts'
import { installed } from './installed.ts'

export async function startCodexHost(world: World, { program = 'codex', env = {} } = {}) {
  const host = spawn(process.execPath, [installed(`${program}/node_modules/.bin/codex`), 'app-server'], {
    cwd: world.workspace,
    env: { ...world.env, ...env },
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  const exited = once(host, 'exit')
  onTestFinished(async () => {
    host.stdin.end()
    await exited
  })
  const client = new JSONRPCClient((message) => void host.stdin.write(`${JSON.stringify(message)}\n`))
  const rpc = new JSONRPCServerAndClient(new JSONRPCServer(), client)
  createInterface(host.stdout).on('line', (line) => void rpc.receiveAndSend({ ...JSON.parse(line), jsonrpc: '2.0' }))
  const waiting = new Map<string, (turnId: string) => void>()
  rpc.addMethod('turn/completed', ({ threadId, turn }) => waiting.get(threadId)?.(turn.id))
  const clientInfo = { name: 'test', title: 'test', version: '1' }
  await rpc.request('initialize', { clientInfo, capabilities: { experimentalApi: true } })
  rpc.notify('initialized', undefined)

  /** Resolves with the turn's id once it has ended. */
  async function runTurn(method: string, threadId: string, params = {}) {
    const ended = deferred<string>()
    waiting.set(threadId, ended.resolve)
    await rpc.request(method, { threadId, ...params })
    return ended.promise
  }
  const open = async (method: string, params: object): Promise<string> => {
    const rights = { approvalPolicy: 'never', sandbox: 'danger-full-access' }
    return (await rpc.request(method, { cwd: world.workspace, ...rights, ...params })).thread.id
  }
  return {
    request: (method: string, params: object) => rpc.request(method, params),
    /** What `/new` and `/clear` do. */
    start: (params = {}) => open('thread/start', params),
    fork: (threadId: string, params = {}) => open('thread/fork', { threadId, excludeTurns: true, ...params }),
    say: (threadId: string, text: string) =>
      runTurn('turn/start', threadId, { input: [{ type: 'text', text, text_elements: [] }] }),
    compact: (threadId: string) => runTurn('thread/compact/start', threadId),
  }
}
export type CodexHost = Awaited<ReturnType<typeof startCodexHost>>
