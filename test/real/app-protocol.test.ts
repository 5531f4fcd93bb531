import { join } from 'node:path'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport as OldHttpTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { expect, onTestFinished, test } from 'vitest'
import { connectNew, newClient, serveHttp } from '../server/clients.ts'
import { readPage, viewOf, WITH_APPS } from '../support/app-host.ts'
import { createWorld, type World } from '../support/world.ts'

const oldClient = (options = {}) => new Client({ name: 'test-host', version: '1' }, options)

async function appHost(world: World, given: Parameters<World['server']>[0] = {}) {
  const host = await world.server({ ...given, client: oldClient(WITH_APPS) })
  const page = await readPage(host.client)
  return { host, ...page, view: viewOf(host, page.key) }
}

test('only a host that declares MCP Apps sees anything of the app, in each revision and transport', async () => {
  const world = await createWorld()
  const http = await serveHttp(world)
  const requestInit = { headers: { authorization: `Bearer ${http.token}` } }
  async function clients(options: object) {
    const [oldStdio, oldHttp] = [oldClient(options), oldClient(options)]
    const [newStdio, newHttp] = [newClient('test-host', options), newClient('test-host', options)]
    await Promise.all([
      world.server({ client: oldStdio }),
      oldHttp.connect(new OldHttpTransport(new URL(http.url), { requestInit })),
      connectNew({ cwd: world.workspace, env: world.env }, newStdio),
      newHttp.connect(new StreamableHTTPClientTransport(new URL(http.url), { requestInit })),
    ])
    for (const client of [oldHttp, newHttp]) onTestFinished(() => client.close())
    return [oldStdio, oldHttp, newStdio, newHttp]
  }

  const pages = []
  for (const client of await clients(WITH_APPS)) {
    const { tools } = await client.listTools()
    const showing = tools.filter(({ _meta }) => _meta?.['ui/resourceUri']).map(({ name }) => name)
    expect(showing).toEqual(['subagent', 'workflow', 'show_agents'])
    expect(client.getServerCapabilities()).toHaveProperty('resources')
    expect((await client.listResources()).resources).toEqual([])
    pages.push(await readPage(client))
  }
  // So a view outlasts its server.
  expect(new Set(pages.map(({ uri, key }) => uri + key)).size).toBe(1)

  const inChild = await world.server({ client: oldClient(WITH_APPS), env: { SUBAGENT_PARENT_DEPTH: '1' } })
  expect(JSON.stringify(inChild.tools)).not.toContain('doctor')
  const call = { name: 'agents_view', arguments: { key: pages[0].key, view: 'one', route: 'ping', input: {} } }
  for (const client of [...(await clients({})), inChild.client]) {
    expect(JSON.stringify(await client.listTools())).not.toMatch(/ui:|show_agents|agents_view/)
    expect(client.getServerCapabilities()).not.toHaveProperty('resources')
    await expect(client.readResource({ uri: pages[0].uri })).rejects.toThrow()
    await expect(client.callTool(call)).rejects.toThrow('There is no tool')
  }
})

test("a model cannot approve through the view's tool, and the view neither takes its notices nor sees other folders", async () => {
  const long = '"😀\n'.repeat(60_000)
  const world = await createWorld({
    settings: { approvals: 'ask' },
    script: ({ input, results }) => {
      if (input === 'long') return long
      return results[0] ?? { calls: [{ name: 'request_access', input: { domain: 'a.example', reason: 'To look' } }] }
    },
  })
  await world.runtime()
  const { host, view, uri, key } = await appHost(world)
  const other = await world.server({ cwd: join(world.write(join(world.root, 'other/file'), ''), '..') })
  const [asked, foreign] = [
    await host.call('subagent', { prompt: 'ask' }),
    await other.call('subagent', { prompt: 'ask' }),
  ]
  const [requestId, foreignId] = [asked, foreign].map(({ text }) => /answers (\S+),/.exec(text)?.[1] as string)
  expect(asked.text).toMatch(/answer in the view of the agents.* If none appears, .*"subagent-mcp approve/)

  const input = { requestId, granted: true, callId: 'one' }
  for (const guess of [undefined, '', uri.split('/').at(-2), 'é'.repeat(16)]) {
    const refused = await host.call('agents_view', { key: guess, view: 'one', route: 'decide', input })
    expect(refused).toMatchObject({ isError: true, text: expect.stringMatching(/^UNAUTHORIZED/) })
  }
  await expect(host.client.readResource({ uri: uri.replace(/\/\w{32}/, '') })).rejects.toThrow('no such view')
  expect(JSON.stringify([host.tools, asked, await host.call('show_agents')])).not.toContain(key)
  expect((await view.call('overview', {})).value).toMatchObject({
    elsewhere: [],
    requests: [{ request_id: requestId }],
  })
  expect((await view.call('decide', { ...input, requestId: foreignId, everywhere: true })).error).toBeDefined()
  expect((await view.call('transcript', { agentId: foreign.agent_id, offset: 0 })).error).toBeDefined()

  const agentId = asked.agent_id
  const settled = () => world.events(agentId).filter(({ type }) => type === 'settled').length
  await view.call('decide', input)
  await expect.poll(settled).toBe(1)
  await view.call('send', { agentId, message: 'long', callId: 'two' })
  await expect.poll(settled).toBe(2)
  const { items } = (await view.call('transcript', { agentId, offset: 0 })).value
  expect(items.some((item) => item.kind === 'words' && item.text === long)).toBe(true)
  expect(Math.max(...view.lengths)).toBeLessThan(130_000)
  await host.call('show_agents')
  expect((await host.call('wait_agent')).notices).toHaveLength(2)
})

test("doctor's findings reach a host with no app, without secrets or commands, whatever is broken", async () => {
  const world = await createWorld({ script: () => ({ status: 401, error: 'Bad key dummy-key-for-tests' }) })
  world.model.routes.models = () => ({ status: 401, body: { error: { message: 'Bad key dummy-key-for-tests' } } })
  const findings = async (env: Record<string, string>) => {
    const { text, structured } = await (await world.server({ env })).call('list_agents', { scope: 'doctor' })
    expect(text + JSON.stringify(structured)).not.toMatch(/dummy-key|subagent-mcp \w+"|--timeout|npm install/)
    return text
  }

  const [key, model, folder, settings] = await Promise.all([
    findings({}),
    findings({ SUBAGENT_MODEL: '' }),
    findings({ SUBAGENT_WORKSPACE: join(world.root, 'gone') }),
    findings({ SUBAGENT_CONFIG: world.write(join(world.home, 'broken.json'), '{"model": ') }),
  ])

  expect(key).toMatch(/^failure provider spawn: .*401/)
  expect(model).toMatch(/^failure default provider: "No model is set/)
  expect(folder).toMatch(/^failure workspace: .*does not exist/)
  expect(settings).toMatch(/^failure settings: .*broken\.json/)
})
