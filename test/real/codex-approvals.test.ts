import { existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { BACKGROUND, calling, HANG, type Step, stage, wordsOf } from '../contract/back-end.ts'
import { codex, configure, inScript, shell } from './codex.ts'
import { installed } from './installed.ts'

const asking = (access: object) => calling(codex.ourTool('request_access', { ...access, reason: 'The task needs it.' }))
const lastResult: Step = (results) => results.at(-1) ?? ''

/** A Codex child that may ask. `parts` gets the folder `shared`, which lies beside the workspace. */
async function withApprovals(parts: (shared: string) => Record<string, Step[]>) {
  const steps: Record<string, Step[]> = {}
  const staged = await stage(codex, steps, { settings: { approvals: 'ask' } })
  const { world } = staged
  const shared = join(world.write(join(world.root, 'shared/.keep'), ''), '..')
  Object.assign(steps, parts(shared))
  const open = async () => JSON.parse((await world.cli(['approvals', '--json'])).stdout).requests
  return {
    ...staged,
    shared,
    open,
    /** Waits for a request, answers it, and returns it. */
    answer: async (how: 'approve' | 'deny') => {
      await expect.poll(open).toHaveLength(1)
      const [request] = await open()
      expect(await world.cli([how, request.request_id])).toMatchObject({ code: 0 })
      return request
    },
  }
}

test("a granted folder opens to Codex's own tools in the same turn and after a resume, and nothing else does", async () => {
  const { world, shared, start, send, answer, requestsFor, settlementOf } = await withApprovals((shared) => ({
    ask: [
      asking({ write: '../shared' }),
      calling(codex.writeFile(join(shared, 'patched'), 'x')),
      calling(shell(`cd ${shared}; touch made ../beside app/.git/hooks/hook; echo x > .mcp.json`)),
      lastResult,
    ],
    again: [calling(shell(`touch ${shared}/later`)), 'done'],
    sibling: [calling(shell(`touch ${shared}/sibling`)), 'done'],
  }))
  world.write(join(shared, 'app/.git/hooks/.keep'), '')
  world.write(join(shared, '.mcp.json'), '{}')
  const { agent_id } = await start('ask', BACKGROUND)

  expect(await answer('approve')).toMatchObject({ agent_id, write: shared })
  const { output, stop_reason } = await settlementOf(agent_id)
  await send(agent_id, 'again')
  await start('sibling')

  const names = ['patched', 'made', 'later', 'sibling', '../beside', 'app/.git/hooks/hook']
  expect(stop_reason, output).toBe('completed')
  expect(names.filter((name) => existsSync(join(shared, name)))).toEqual(['patched', 'made', 'later'])
  expect(readFileSync(join(shared, '.mcp.json'), 'utf8')).toBe('{}')
  expect(wordsOf(requestsFor('ask')[1])).toContain('Granted')
  const results = world.events(agent_id).filter((event) => event.type === 'tool-result')
  expect(results[0]).toMatchObject({ name: 'request_access', text: expect.stringContaining('Granted') })
})

test('a granted folder keeps its credential stores hidden', async () => {
  const { world, start, answer, settlementOf } = await withApprovals(() => ({
    ask: [asking({ write: '~/.docker' }), calling(shell('cd ~/.docker; touch notes; cat config.json')), lastResult],
  }))
  world.write(join(world.home, '.docker/config.json'), 'dummy-login')
  const { agent_id } = await start('ask', BACKGROUND)

  await answer('approve')

  const { output } = await settlementOf(agent_id)
  expect(output.match(/Permission denied/g), output).toHaveLength(1)
  expect(existsSync(join(world.home, '.docker/notes'))).toBe(true)
})

test('a granted host is reached through our shell', async () => {
  const server = createServer((_, response) => response.end('pelican'))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const domain = `127.0.0.1:${(server.address() as AddressInfo).port}`
  const fetching = calling(codex.ourTool('shell', { command: `curl -s --noproxy '' http://${domain}/` }))
  const { start, answer, settlementOf } = await withApprovals(() => ({
    ask: [fetching, asking({ domain }), fetching, (results) => results.map((each) => each.includes('pelican')).join()],
  }))
  const { agent_id } = await start('ask', BACKGROUND)

  await answer('approve')

  expect(await settlementOf(agent_id)).toMatchObject({ output: 'false,false,true' })
})

test.for(['approve', 'deny'] as const)('a patch outside the sandbox asks for its folder: %s', async (how) => {
  const { shared, start, answer, settlementOf } = await withApprovals((shared) => {
    const patch = calling(codex.writeFile(join(shared, 'new/file'), 'x'))
    return { patch: [patch, patch, 'done'] }
  })
  const { agent_id } = await start('patch', BACKGROUND)

  expect(await answer(how)).toMatchObject({ write: join(shared, 'new'), reason: expect.stringContaining('new/file') })

  const { stop_reason, denied = [] } = await settlementOf(agent_id)
  const granted = how === 'approve'
  expect([stop_reason, existsSync(join(shared, 'new/file')), denied.length === 0]).toEqual([
    'completed',
    granted,
    granted,
  ])
})

test("Codex's own request for a folder is passed up, and the network that it also wants stays closed", async () => {
  const { world, shared, start, answer, settlementOf } = await withApprovals((shared) => {
    const permissions = { file_system: { write: [shared] }, network: { enabled: true } }
    const request = inScript('permissions__request_permissions', { permissions, reason: 'To build.' })
    return { ask: [calling(request), () => calling(shell(`touch ${shared}/made; ${connect}`)), lastResult] }
  })
  configure(world, { features: ', request_permissions_tool = true' })
  const connect = `(echo > /dev/tcp/127.0.0.1/${new URL(world.model.url).port}) 2>/dev/null || echo offline`
  const { agent_id } = await start('ask', BACKGROUND)

  expect(await answer('approve')).toMatchObject({ write: shared, reason: 'To build.' })

  const { output, denied } = await settlementOf(agent_id)
  expect([output, denied]).toEqual([expect.stringContaining('offline'), [expect.stringContaining('network')]])
  expect(existsSync(join(shared, 'made'))).toBe(true)
})

test('nobody is asked for a protected file, a way out of the sandbox, or a way round the rules for Codex', async () => {
  const { world, shared, start } = await withApprovals((shared) => ({
    ask: [
      calling(codex.writeFile(join(shared, '.mcp.json'), '{}')),
      calling(inScript('exec_command', { cmd: `touch ${shared}/made`, sandbox_permissions: 'require_escalated' })),
      asking({ write: join(shared, 'private/inner') }),
      asking({ domain: 'example.com' }),
      (results) => results.slice(2).join('\n'),
    ],
  }))
  world.write(join(shared, 'private/inner/.keep'), '')
  const tables = `[permissions.mine.filesystem]\n":root" = "read"\n"${shared}/private" = "deny"`
  configure(world, { top: 'default_permissions = "mine"', tables })

  const { agent_id, result } = await start('ask')

  expect(result.output).toMatch(/No approval can open.*the user's settings deny.*cannot keep the deny rules/s)
  expect(['.mcp.json', 'made'].filter((name) => existsSync(join(shared, name)))).toEqual([])
  expect(world.events(agent_id).map(({ type }) => type)).not.toContain('access-asked')
})

test('request_access is offered only where a grant can be held', async () => {
  const { world, settings, start, requestsFor } = await withApprovals(() => ({}))
  await start('any')
  world.setSettings({ ...settings, approvals: 'never' })
  await start('any')
  world.setSettings({
    ...settings,
    providers: { codex: { ...settings.providers?.codex, sandbox: 'provider-managed' } },
  })
  await start('any')

  expect(requestsFor('any').map(({ body }) => JSON.stringify(body).includes('request_access'))).toEqual([
    true,
    false,
    false,
  ])
})

test('the oldest Codex gives a read-only child its folder, an answer and a steer', async () => {
  const question = { name: 'request_user_input_async', input: { questions: [{ title: 'Which name?' }] } }
  const { world, host, settings, shared, start, send, answer, requestsFor, settlementOf } = await withApprovals(
    (shared) => ({
      ask: [asking({ write: shared }), calling(shell(`touch own ${shared}/made`)), calling(question), HANG],
      answer: [HANG],
    }),
  )
  const command = installed('codex-old/node_modules/.bin/codex')
  world.setSettings({ ...settings, providers: { codex: { ...settings.providers?.codex, command } } })
  const { agent_id } = await start('ask', { ...BACKGROUND, model: 'gpt-6-sol', sandbox: 'read-only' })

  await answer('approve')
  await expect.poll(async () => (await host.call('list_agents')).agents).toMatchObject([{ waiting_for: 'answer' }])
  await send(agent_id, 'answer', {})
  await expect.poll(() => requestsFor('answer')).toHaveLength(1)
  await send(agent_id, 'fix', { steer: true })

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'did fix' })
  expect([existsSync(join(shared, 'made')), existsSync(join(world.workspace, 'own'))]).toEqual([true, false])
  expect(world.events(agent_id).filter(({ type }) => type === 'turn-ended')).toHaveLength(1)
})
