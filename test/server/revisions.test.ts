import { readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { CLIENT_CAPABILITIES_META_KEY } from '@modelcontextprotocol/server'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { createChildToolServer } from '../../src/tools/mcp/child-tool-server.ts'
import { HostRoots } from '../../src/tools/mcp/roots.ts'
import { gate } from '../support/gate.ts'
import type { Script } from '../support/scripted-model.ts'
import { expectWaitLimit } from '../support/wait-limit.ts'
import { createWorld } from '../support/world.ts'
import { addressOf, connect, connectNew, NEW, newClient, OLD, serveHttp } from './clients.ts'
import { createStage, outputs, pending } from './stage.ts'

const WAYS = [
  [OLD, 'stdio'],
  [OLD, 'HTTP'],
  [NEW, 'stdio'],
  [NEW, 'HTTP'],
] as const

describe.each(WAYS)('revision %s on %s', (revision, transport) => {
  test('a host delegates, sees progress, hears an outcome once and continues its child', async () => {
    const { world, hold } = await createStage()
    const host = await connect(world, revision, transport)
    const held = hold('one')

    const { agent_id } = await host.call('subagent', { prompt: 'one', run_in_background: true })
    const { reply, progress } = await pending(host, 'wait_agent', { agent_ids: [agent_id] })
    held.open()

    expect(progress[0]).toBe(`Waiting for ${agent_id}`)
    expect(outputs(await reply)).toEqual(['re: one'])
    expect((await host.call('list_agents')).notices).toEqual([])
    expect((await host.call('send_message', { agent_id, message: 'two', wait: true })).result.output).toBe('re: two')
  })

  test("the wait limit follows the host's name", async () => {
    const world = await createWorld()
    await world.runtime()
    const host = await connect(world, revision, transport, 'codex-mcp-client')

    await expectWaitLimit(280, () => host.call('wait_agent'))
  })

  test('a message of 11 MB is refused by name, and the connection lives on', async () => {
    const world = await createWorld()
    await world.runtime()
    const host = await connect(world, revision, transport)

    const { text } = await host.call('subagent', { prompt: 'x'.repeat(11 * 1024 * 1024) })

    expect(text).toMatch(/^LIMIT_EXCEEDED: prompt is over 4 MB/)
    expect((await host.call('subagent', { prompt: 'small' })).result.output).toBe('ok')
  })
})

describe('cancelling', () => {
  test.each([
    [OLD, 'HTTP'],
    [NEW, 'stdio'],
  ] as const)('a foreground call of revision %s on %s interrupts its child', async (revision, transport) => {
    const { world, hold } = await createStage()
    const host = await connect(world, revision, transport)
    const slow = hold('slow')
    const { cancel } = await pending(host, 'subagent', { prompt: 'slow' })
    await slow.reached

    cancel()

    await expect
      .poll(async () => (await host.call('wait_agent', { timeout_seconds: 0 })).notices)
      .toMatchObject([{ stop_reason: 'aborted', label: 'slow' }])
  })

  test('the new revision on HTTP looks like a lost connection, so it stops no child and loses no outcome', async () => {
    const { world, hold } = await createStage()
    const host = await connect(world, NEW, 'HTTP')
    const slow = hold('slow')
    const { cancel, progress } = await pending(host, 'subagent', { prompt: 'slow' })
    await slow.reached

    cancel()

    // Two round trips, after which an interrupt would have reached the runtime.
    await host.call('list_agents')
    expect((await host.call('wait_agent', { timeout_seconds: 0 })).running).toEqual([progress[0]?.split(' ').at(-1)])
    slow.open()
    expect((await host.call('wait_agent')).notices).toMatchObject([{ stop_reason: 'completed', output: 're: slow' }])
  })

  test("a child's call of the new revision reaches the tool, and its result counts as unsent", async () => {
    const sent = deferred<boolean>()
    const toolServer = await createChildToolServer()(() => [
      {
        name: 'tool',
        description: '',
        inputSchema: {},
        readOnly: true,
        call(_, { signal, progress }) {
          progress?.('working')
          return new Promise((done) => signal.addEventListener('abort', () => done({ text: '', sent: sent.resolve })))
        },
      },
    ])
    onTestFinished(() => toolServer.close())
    const { cancel, progress } = await pending(await connectNew(toolServer), 'tool')

    cancel()

    expect(progress).toEqual(['working'])
    expect(await sent.promise).toBe(false)
  })
})

test('overlapping calls of the new revision on HTTP share no notice, though they share no session', async () => {
  const { world, hold } = await createStage()
  const address = await serveHttp(world)
  const [one, two] = [await connectNew(address), await connectNew(address)]
  const held = hold('work')
  await one.call('subagent', { prompt: 'work', run_in_background: true })
  const waits = [await pending(one, 'wait_agent'), await pending(two, 'wait_agent')]

  held.open()

  expect((await Promise.all(waits.map(({ reply }) => reply))).flatMap(outputs)).toEqual(['re: work'])
})

test.each(['stdio', 'HTTP'] as const)('a host of the new revision on %s hears of a new tool', async (transport) => {
  const world = await createWorld()
  await world.runtime()
  const names = deferred<string[] | undefined>()
  const onChanged = (_: unknown, tools: { name: string }[] | null) => names.resolve(tools?.map(({ name }) => name))
  const client = newClient('test-host', { listChanged: { tools: { onChanged } } })
  const host = await connectNew(await addressOf(world, transport), client)

  world.setSettings({ agents: { reviewer: { description: 'Reviews', toolName: 'review' } } })
  await host.call('list_agents')

  expect(await names.promise).toContain('review')
})

describe('roots on the new revision', () => {
  const writer: Script = ({ results, input }) =>
    results[0] ?? { calls: [{ name: 'write_file', input: { path: input, content: 'here' } }] }

  /** A host that offers the workspace as its root, once `beforeAnswer` resolves. */
  async function hostWithRoots(startsIn: 'home' | 'workspace', beforeAnswer = async () => {}) {
    const world = await createWorld({ script: writer })
    await world.runtime()
    const client = newClient('desktop', { capabilities: { roots: {} } })
    const listRoots = vi.fn(
      async () => (await beforeAnswer(), { roots: [{ uri: pathToFileURL(world.workspace).href }] }),
    )
    client.setRequestHandler('roots/list', listRoots)
    return { world, client, listRoots, host: await connectNew({ cwd: world[startsIn], env: world.env }, client) }
  }

  test('the call that is repeated with the roots starts one child, in the root', async () => {
    const { world, host, listRoots } = await hostWithRoots('home')

    await host.call('subagent', { prompt: 'note.txt' })

    expect(readFileSync(join(world.workspace, 'note.txt'), 'utf8')).toBe('here')
    expect((await host.call('list_agents')).agents).toHaveLength(1)
    expect(world.logs()).toHaveLength(1)
    expect(listRoots).toHaveBeenCalledOnce()
  })

  test('a call that arrives before the answer works in the root too', async () => {
    const answer = gate()
    const { world, client, host } = await hostWithRoots('home', () => answer.pass())

    const first = host.call('subagent', { prompt: 'one.txt' })
    await answer.reached
    const second = host.call('subagent', { prompt: 'two.txt' })
    // After this round trip, the server has the second call.
    await client.request({ method: 'tools/list' })
    answer.open()
    await Promise.all([first, second])

    for (const name of ['one.txt', 'two.txt']) expect(readFileSync(join(world.workspace, name), 'utf8')).toBe('here')
    expect(world.logs()).toHaveLength(2)
  })

  /** Shows `roots` a call of a host that offers roots. */
  function callOn(roots: HostRoots, request: object = {}) {
    const envelope = { [CLIENT_CAPABILITIES_META_KEY]: { roots: {} } }
    const mcpReq = { envelope, signal: new AbortController().signal, ...request }
    return roots.beforeCall({ getClientCapabilities() {} } as never, { mcpReq } as never)
  }

  test('the workspace is not chosen while the question is open', async () => {
    const roots = new HostRoots(async () => true)
    await callOn(roots)

    const listed = roots.list()
    await setImmediate()
    await callOn(roots, { inputResponses: { roots: { roots: [{ uri: pathToFileURL(tmpdir()).href }] } } })

    expect(await listed).toEqual([tmpdir()])
  })

  test('the question is put again if the call that carried it was cancelled', async () => {
    const roots = new HostRoots(async () => true)

    await callOn(roots, { signal: AbortSignal.abort() })

    expect(await callOn(roots)).toHaveProperty('inputRequests.roots')
  })

  test('a server started in a project asks for none', async () => {
    const { host, listRoots } = await hostWithRoots('workspace')

    expect((await host.call('subagent', { prompt: 'note.txt' })).result.stop_reason).toBe('completed')
    expect(listRoots).not.toHaveBeenCalled()
  })

  test('a host that fails to give them loses that one call, and then gets the scratch workspace', async () => {
    const { world, host } = await hostWithRoots('home', () => Promise.reject(new Error('no roots today')))

    await expect(host.call('subagent', { prompt: 'lost.txt' })).rejects.toThrow('no roots today')

    expect((await host.call('subagent', { prompt: 'note.txt' })).text).toContain('scratch workspace')
    expect(world.logs()).toHaveLength(1)
  })

  test('a host without roots is not asked, and gets the scratch workspace', async () => {
    const world = await createWorld({ script: writer })
    await world.runtime()
    const host = await connectNew({ cwd: world.home, env: world.env })

    expect((await host.call('subagent', { prompt: 'note.txt' })).text).toContain('scratch workspace')
    expect(readFileSync(join(world.dataDir, 'scratch', 'note.txt'), 'utf8')).toBe('here')
  })
})
