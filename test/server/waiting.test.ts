import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { expect, test } from 'vitest'
import { hostWaitSeconds } from '../../src/tools/mcp/timeouts.ts'
import type { Script } from '../support/scripted-model.ts'
import { expectWaitLimit } from '../support/wait-limit.ts'
import { createStage, outputs, pending, reporting } from './stage.ts'

const reporter: Script = ({ results }) => (results.length > 0 ? 'final' : reporting('early'))

test('a call that runs out of time gives the id and "running", which is no error', async () => {
  const { host, hold, world } = await createStage({ settings: { limits: { waitSeconds: 0.05 } } })
  const slow = hold('slow')

  const reply = await host.call('subagent', { prompt: 'slow' })

  const { agent_id, message_id } = reply
  expect(reply.structured).toEqual({ agent_id, message_id, status: 'running', notices: [] })
  expect(reply).toMatchObject({ isError: false, text: expect.stringMatching(`${agent_id} is running.*wait_agent`) })
  for (const timeout_seconds of [0, 0.01, 3600]) {
    expect(await host.call('wait_agent', { timeout_seconds })).toMatchObject({
      isError: false,
      running: [agent_id],
      timed_out: true,
      text: expect.stringContaining(agent_id),
    })
  }
  world.setSettings({})
  slow.open()
  expect(await host.call('wait_agent')).toMatchObject({
    running: [],
    timed_out: false,
    notices: [{ output: 're: slow' }],
  })
  expect((await host.call('wait_agent')).text).toBe('There is nothing to wait for.')
})

test('a waiting call keeps sending progress', async () => {
  const { host, hold } = await createStage()
  const slow = hold('slow')

  const { reply, progress } = await pending(host, 'subagent', { prompt: 'slow' })
  await expect.poll(() => progress.length).toBeGreaterThan(1)
  slow.open()

  const waiting = `Waiting for ${(await reply).agent_id}`
  expect(progress.slice(0, 2)).toEqual([waiting, expect.stringMatching(`^${waiting}: \\w+.*cost unknown`)])
})

test.each([
  ['claude-code', false, 1500],
  ['codex-mcp-client', true, 280],
  ['gemini-cli-mcp-client', true, 570],
  ['opencode', true, 600],
  ['opencode', false, 45],
  ['claude-ai', true, 45],
  [undefined, false, 45],
])('%s (progress: %s) is kept waiting for %i s at most', (name, progress, seconds) => {
  expect(hostWaitSeconds(name, progress)).toBe(seconds)
})

test("the wait follows the host's name and whether it takes progress, unless the settings fix it", async () => {
  const { host, world } = await createStage({ server: { client: new Client({ name: 'opencode', version: '1' }) } })
  const expectWait = (seconds: number, options = {}) =>
    expectWaitLimit(seconds, () => host.call('wait_agent', {}, options))

  await expectWait(45)
  await expectWait(600, { onprogress() {} })
  world.setSettings({ limits: { waitSeconds: 900 } })
  await expectWait(900)
})

test('until "any" returns with the first outcome, and "all" with the last', async () => {
  const { host, hold, start, settled } = await createStage()
  const gates = ['a', 'b', 'c'].map((prompt) => hold(prompt))
  const [a, , c] = [await start('a'), await start('b'), await start('c')]

  const any = await pending(host, 'wait_agent', { until: 'any' })
  gates[1]?.open()
  expect(await any.reply).toMatchObject({ running: [a, c], timed_out: false, notices: [{ output: 're: b' }] })

  const all = await pending(host, 'wait_agent', { agent_ids: [a, c] })
  gates[2]?.open()
  await settled(c)
  expect((await host.call('list_agents')).notices).toEqual([])
  gates[0]?.open()
  expect(outputs(await all.reply)).toEqual(['re: c', 're: a'])
})

test('a waking report ends a foreground call and a wait, and the child works on', async () => {
  const { host, hold, start } = await createStage({ script: reporter })
  const [first, report, second] = [hold('first', 1), hold('second'), hold('second', 1)]
  const early = [{ source: 'subagent-report', output: 'early' }]

  expect(await host.call('subagent', { prompt: 'first' })).toMatchObject({
    isError: false,
    status: 'running',
    notices: early,
  })
  const id = await start('second')
  const { reply } = await pending(host, 'wait_agent', { agent_ids: [id] })
  report.open()
  expect(await reply).toMatchObject({ running: [id], timed_out: false, notices: early })

  first.open()
  second.open()
  expect(outputs(await host.call('wait_agent'))).toEqual(['final', 'final'])
})

test('a quiet report ends no wait, and comes with the result', async () => {
  const { host, hold } = await createStage({ script: reporter, settings: { reportDelivery: 'quiet' } })
  const reported = hold('go', 1)

  const { reply } = await pending(host, 'subagent', { prompt: 'go' })
  await reported.reached
  reported.open()

  expect(await reply).toMatchObject({
    result: { output: 'final' },
    notices: [{ output: 'early' }],
    text: expect.stringMatching(/> early[^]*> final/),
  })
})

test('cancelling a foreground subagent call interrupts its child, whose settlement still arrives', async () => {
  const { host, hold } = await createStage()
  const slow = hold('slow')
  const { cancel, progress } = await pending(host, 'subagent', { prompt: 'slow' })
  await slow.reached

  cancel()

  const agent_id = progress[0]?.split(' ').at(-1)
  await expect
    .poll(async () => (await host.call('wait_agent')).notices)
    .toMatchObject([{ agent_id, stop_reason: 'aborted', label: 'slow' }])
})

test('cancelling any other wait, or a call that was answered, stops nothing and loses nothing', async () => {
  const { host, hold, world } = await createStage({ settings: { limits: { waitSeconds: 0.05 } } })
  const slow = hold('slow')
  const answered = await pending(host, 'subagent', { prompt: 'slow' })
  const { agent_id } = await answered.reply
  world.setSettings({})

  // opencode cancels every call after its reply.
  for (const requestId of [1, 2])
    await host.client.notification({ method: 'notifications/cancelled', params: { requestId } })
  ;(await pending(host, 'wait_agent', { agent_ids: [agent_id] })).cancel()
  ;(await pending(host, 'send_message', { agent_id, message: 'next', wait: true })).cancel()
  await host.call('list_agents')
  slow.open()

  expect((await host.call('wait_agent')).notices).toMatchObject([
    { stop_reason: 'completed', output: 're: next', earlier_turns: [{ stop_reason: 'completed', output: 're: slow' }] },
  ])
})

test('a server that is closed, signalled or killed during a foreground call stops nothing', async () => {
  const { host, hold, world } = await createStage()
  const endings = ['stdin', 'SIGINT', 'SIGKILL']

  const gates = await Promise.all(
    endings.map(async (prompt) => {
      const [server, held] = [await world.server(), hold(prompt)]
      const { reply } = await pending(server, 'subagent', { prompt })
      await held.reached
      const gone = new Promise<void>((resolve) => (server.client.onclose = resolve))
      if (prompt === 'stdin') await server.close()
      else process.kill(server.pid, prompt)
      await Promise.allSettled([gone, reply])
      return held
    }),
  )

  await expect.poll(async () => (await host.call('wait_agent', { timeout_seconds: 0 })).running).toHaveLength(3)
  for (const each of gates) each.open()
  expect(outputs(await host.call('wait_agent')).sort()).toEqual(endings.map((prompt) => `re: ${prompt}`).sort())
})
