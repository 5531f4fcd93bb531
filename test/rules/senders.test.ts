import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { renderNotice } from '../../src/runtime/contract/notice-text.ts'
import { boot, calling, imageOf, never, rootOf } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest, Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'

/** A runtime to which each server connects with a key of its own name. */
async function windows(world: World, options?: Parameters<typeof boot>[1]) {
  const { runtime } = await boot(world, options)
  return async (server: string, own: Record<string, string> = {}) => {
    const env = { ...world.env, ...own, SUBAGENT_API_KEY: server }
    const context = await contextSource({ env, cwd: world.workspace })()
    const connection = await runtime.connect({ ...context, server })
    return { ...rootOf(connection.service), close: () => connection.close() }
  }
}

/** The model answers "re: INPUT", but not before the gate of an input that starts with "hold" is open. */
async function stage(script: Script = ({ input }) => `re: ${input}`) {
  const held = gate()
  const world = await createWorld({
    script: async (request) => (request.input.startsWith('hold') && (await held.pass()), script(request)),
  })
  return { world, held, connect: await windows(world) }
}

const keyAndInput = ({ headers, input }: ModelRequest) =>
  `${headers.authorization?.replace('Bearer ', '')}: ${input.startsWith('[subagent-') ? 'notice' : input}`

test('a settlement goes to everyone who sent one of its messages, once each, and to nobody else', async () => {
  const { held, connect } = await stage()
  const [host, page, other] = [await connect('host'), await connect('page'), await connect('other')]
  const id = await host.start('hold on')
  const waited = host.hear()

  await page.send(id, 'and this')
  held.open()

  const settlement = { output: 're: and this', earlier_turns: [{ output: 're: hold on' }] }
  expect(await page.hear()).toMatchObject([settlement])
  expect(await waited).toMatchObject([settlement])
  expect([await host.hear(), await page.hear(), await other.hear()]).toEqual([[], [], []])
})

test('a follow-up from elsewhere leaves an unread answer to the one who asked for it', async () => {
  const { connect } = await stage()
  const [host, page] = [await connect('host'), await connect('page')]
  const id = await host.start('one')
  await host.service.wait({ until: 'all' })

  await page.send(id, 'two')

  expect(await page.hear()).toMatchObject([{ output: 're: two' }])
  expect(await host.hear()).toMatchObject([{ output: 're: one' }])
})

test("a closed window's copy is neither counted nor repeated for a server that has read its own", async () => {
  const { held, connect } = await stage()
  const [host, command] = [await connect('host'), await connect('command')]
  const id = await host.start('hold on')
  await command.send(id, 'and this')
  command.close()
  held.open()
  await host.service.wait({ until: 'all' })

  const { notices, more } = await host.service.collect({})
  await host.service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })

  expect([notices.length, more, (await host.service.collect({})).more]).toEqual([1, 0, 0])
  expect([await host.hear(), await (await connect('later')).hear()]).toEqual([[], []])
})

test("a sender that adopts nothing leaves a closed window's answer for that host's return", async () => {
  const { held, connect } = await stage()
  const [host, page] = [await connect('host'), await connect('page')]
  const agentId = await host.start('hold on')
  host.close()

  await page.service.send({ callId: randomUUID(), agentId, message: 'and this', adopt: false })
  held.open()
  await page.service.wait({ until: 'all' })
  const { notices } = await page.service.collect({})
  await page.service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })

  expect(await (await connect('host again')).hear()).toEqual(notices)
})

test("a default wait does not block on a closed window's job, unless that is all it came for", async () => {
  const { held, connect } = await stage()
  const [closed, working] = [await connect('closed'), await connect('working')]
  const long = await closed.start('hold for hours')
  closed.close()
  await working.start('quick')

  expect(await working.hear()).toMatchObject([{ output: 're: quick' }])
  expect(await working.service.wait({ until: 'all', adopt: true })).toMatchObject({ agentIds: [], others: [long] })

  working.close()
  const waited = (await connect('restarted')).hear()
  held.open()
  expect(await waited).toMatchObject([{ agent_id: long }])
})

test("a message runs on its sender's keys, and the work before and around it stays on its own", async () => {
  const child = gate()
  const { world, held, connect } = await stage(async ({ input, results }) => {
    if (input === 'child') await child.pass()
    const prompt = { 'hold on': 'child', 'from the page': 'its child' }[input]
    return prompt && results.length === 0
      ? calling('subagent', { prompt, run_in_background: input === 'hold on' })
      : 'ok'
  })
  const [host, page] = [await connect('host'), await connect('page')]
  const id = await host.start('hold on')
  await held.reached

  await page.send(id, 'from the page')
  await page.send(id, 'last')
  held.open()
  await expect.poll(() => world.model.requests.map(keyAndInput)).toContain('page: last')
  child.open()
  await host.hear()

  expect(new Set(world.model.requests.map(keyAndInput))).toEqual(
    new Set(['host: hold on', 'host: child', 'page: from the page', 'page: its child', 'page: last', 'host: notice']),
  )
})

test('a question that someone else has answered does not ask for another answer', async () => {
  const { connect } = await stage(({ results }) => results[0] ?? calling('report', { output: '?', wait: true }))
  const [host, page] = [await connect('host'), await connect('page')]
  const id = await host.start('paint')
  await host.service.wait({ until: 'all' })

  await page.send(id, 'Teal.')

  const [question] = await host.hear()
  expect(question).toMatchObject({ answered: true })
  expect(renderNotice(question)).not.toContain('send_message')
  expect(question).not.toHaveProperty('question')
})

test.for([
  ["the settings file binds another's queued message", false],
  ["a sender's own environment binds only its own", true],
] as const)('a ceiling that is lowered in %s', async ([, isOwn]) => {
  const { world, held, connect } = await stage(({ input, results }) =>
    results.length === 0 ? calling('write_file', { path: input, content: '' }) : 'ok',
  )
  const closed = await connect('closed')
  const id = await closed.start('hold on')
  await held.reached
  await closed.send(id, 'queued')
  closed.close()

  if (!isOwn) world.setSettings({ sandbox: 'read-only' })
  const host = await connect('host', isOwn ? { SUBAGENT_SANDBOX: 'read-only' } : {})
  await host.send(id, 'last')
  held.open()

  expect(await host.hear()).toMatchObject([{ changed_files: isOwn ? ['hold on', 'queued'] : ['hold on'] }])
  expect(world.model.requests.map(keyAndInput)).toContain('closed: queued')
})

test('after a crash each message waits for its own sender, whoever is back first', async () => {
  const { world, connect } = await stage(never)
  const id = await (await connect('host')).start('one')
  await (await connect('page')).send(id, 'two')
  await expect.poll(() => world.model.requests).toHaveLength(1)
  const connectAgain = await windows(world, { dataDir: imageOf(world) })
  world.model.requests.length = 0
  world.model.script = () => 'ok'

  const page = await connectAgain('page')
  await page.service.wait({ until: 'all', deadline: 0 })
  await (await connectAgain('host')).hear()

  expect(world.model.requests.map(keyAndInput)).toEqual(['host: one', 'page: two'])
})

test('after a crash a question to the root stays open with no server, and whoever answers continues it', async () => {
  const { world, connect } = await stage(({ results }) => results[0] ?? calling('report', { output: '?', wait: true }))
  const host = await connect('host')
  const id = await host.start('paint')
  await host.service.wait({ until: 'all' })
  let dataDir = imageOf(world)
  for (let crashes = 1; crashes < 5; crashes++) {
    const probe = await (await windows(world, { dataDir, graceMs: 0 }))(`probe ${crashes}`)
    await probe.service.wait({ until: 'all', adopt: 'named', agentIds: [], deadline: Date.now() + 10_000 })
    dataDir = imageOf(world, dataDir)
  }
  const later = await (await windows(world, { dataDir, graceMs: 0 }))('later')
  expect(await later.list()).toMatchObject([{ status: 'running', waiting_for: 'answer' }])

  await later.send(id, 'Teal.')

  expect((await later.hear()).at(-1)).toMatchObject({
    stop_reason: 'completed',
    output: expect.stringContaining('Teal.'),
  })
})
