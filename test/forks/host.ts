// A host whose conversation the test writes by hand, calling the real tools over MCP in this process.

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js'
import { onTestFinished } from 'vitest'
import { composeRuntime } from '../../src/compose.ts'
import { contextFor } from '../../src/config/library-options.ts'
import type { Conversation, Seed } from '../../src/runtime/contract/conversation.ts'
import type { Entry } from '../../src/runtime/contract/events.ts'
import type { Origin } from '../../src/runtime/contract/origin.ts'
import type { Driver, ProviderKind } from '../../src/runtime/contract/provider.ts'
import { vendorAt } from '../../src/runtime/contract/vendor.ts'
import { ToolServer } from '../../src/tools/mcp/adapter.ts'
import { hostTools } from '../../src/tools/mcp/host.ts'
import { replyOf } from '../support/mcp-host.ts'
import { createWorld } from '../support/world.ts'

export const user = (text: string) => ({ type: 'input', text }) as const
export const said = (text: string): Entry => ({ type: 'assistant', parts: [{ type: 'text', text }] })
export const result = (id: string, text: string) => ({ type: 'tool-result', id, name: '', text }) as const
export const call = (id: string, name: string, input: string): Entry => ({
  type: 'assistant',
  parts: [{ type: 'tool-call', id, name, input }],
})

interface Seen {
  origins: Origin[]
  seeds: (Seed | undefined)[]
  /** Where it sends a child's conversation, if not where it sent the host's. */
  program: { vendor?: string }
}

/** The host's program, which is the provider `own` too. */
function programOf(conversation: Conversation, seen: Seen): ProviderKind {
  const driver: Driver = {
    name: 'own',
    forks: {
      vendor: () => seen.program.vendor ?? conversation.vendor,
      intake: (_, { native }) => ({ isNative: native !== undefined }),
    },
    open(launch) {
      seen.seeds.push(launch.seed?.())
      return {
        async run(turn) {
          turn.record({ type: 'assistant', parts: [{ type: 'text', text: 'from the program' }] })
          return { stopReason: 'completed' }
        },
      }
    },
  }
  const read = async ({ origin }: { origin: Origin }): Promise<Conversation> => {
    seen.origins.push(origin)
    return structuredClone(conversation)
  }
  return {
    driver,
    presets: { own: { driver: 'own' as never } },
    provide: (name) => ({
      name,
      description: '',
      driver,
      capabilities: { model: true },
      prepare: ({ inheritedModel }) => ({ model: inheritedModel }),
    }),
    hosts: [{ knows: ({ client }) => client === 'own-host', read }],
  }
}

export async function hostStage(options: Parameters<typeof createWorld>[0] = {}) {
  const world = await createWorld(options)
  const seen: Seen = { origins: [], seeds: [], program: {} }
  const conversation: Conversation = {
    program: 'The host',
    provider: 'own',
    vendor: vendorAt(world.model.url),
    model: 'its-model',
    entries: [user('the word is pelican'), said('noted'), user('now fork'), call('toolu:1', 'mcp.subagent', '{}')],
    native: { session: 's1' },
  }
  const open = async (name: string) => {
    const runtime = await composeRuntime(world.dataDir, (error) => console.error(error))
    runtime.registry.registerKind(programOf(conversation, seen))
    const found = contextFor({ workspace: world.workspace, env: world.env })
    // As the same server, its work goes on at once.
    const source = async () => Object.assign(await found(), { server: 'host' })
    const connection = await runtime.connect(await source())
    const context = async () => {
      await connection.configure(await source())
      return source()
    }
    const tools = hostTools({ ...connection, context, settings: () => undefined, namesInAgentFiles: async () => [] })
    const [near, far] = InMemoryTransport.createLinkedPair()
    const client = new Client({ name, version: '1' })
    await Promise.all([new ToolServer(tools).connect(far as never), client.connect(near)])
    return { runtime, client }
  }
  let current = await open('own-host')
  const close = () => current.client.close().then(() => current.runtime.suspend(0))
  onTestFinished(close)
  return {
    ...seen,
    world,
    conversation,
    requests: world.model.requests,
    async call(name: string, input: Record<string, unknown>, _meta?: Record<string, unknown>) {
      return replyOf(await current.client.callTool({ name, arguments: input, _meta }))
    },
    /** With a new runtime, which finds the work as after a crash. */
    async reopenAs(name: string) {
      await close()
      current = await open(name)
    },
  }
}
