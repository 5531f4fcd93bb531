import { mkdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { connectRuntime, createRuntime, type RuntimeOptions } from '../../src/index.ts'
import { refusal, type Stage, settlements, stage } from './stage.ts'

/** Another run of a program, as a client of the stage's runtime. */
async function program({ world }: Stage, given: RuntimeOptions = {}) {
  const client = await connectRuntime({ workspace: world.workspace, ...given, env: { ...world.env, ...given.env } })
  onTestFinished(client.close)
  return client
}

test('a program that is run again starts nothing twice, and hears each answer where it heard it before', async () => {
  const s = await stage()
  const run = async () => {
    const client = await program(s)
    const once = await (await client.start({ prompt: 'once', callId: 'a' })).result
    const { id } = await client.startContinuable({ prompt: 'first', callId: 'b' })
    const first = await client.wait([id])
    const { messageId } = await client.followup(id, 'second', { callId: 'b' })
    const second = await client.wait()
    const heard = { once, first, second, again: await client.outcome(id, messageId), rest: await client.wait() }
    await client.close()
    return heard
  }

  const heard = await run()
  await s.hold('later').then(({ finish }) => finish())
  await s.runtime.followup(heard.again.agent_id, 'hold third')
  await s.puppet.held('hold third')

  expect(heard).toMatchObject({ first: [{ output: 'first' }], second: [{ output: 'second' }], rest: [] })
  expect(await run()).toEqual(heard)
  expect(s.puppet.inputs).toEqual(['once', 'first', 'second', 'hold later', 'hold third'])
})

test('an unknown option is refused, except where a program of release 0.1.0 may pass one', async () => {
  const s = await stage()
  const client = await program(s)
  const { id, messageId } = await s.runtime.startContinuable({ prompt: 'first' })
  const odd = { timeout: 1 } as never
  const refused = refusal('INVALID_ARGUMENT', 'timeout')

  await expect(client.wait([id], odd)).rejects.toMatchObject(refused)
  await expect(client.interrupt(id, odd)).rejects.toMatchObject(refused)
  await expect(client.followup(id, 'never', odd)).rejects.toMatchObject(refused)
  await expect(s.runtime.outcome(id, messageId, odd)).rejects.toMatchObject(refused)
  await expect(s.runtime.withdraw(id, messageId, odd)).rejects.toMatchObject(refused)

  expect(await s.runtime.wait([id], odd)).toMatchObject([{ output: 'first' }])
  await s.runtime.followup(id, 'second', odd)
  expect(await s.runtime.wait([id])).toMatchObject([{ output: 'second' }])
  await s.runtime.interrupt(id, odd)
})

test('closing leaves the children at work, and the next run takes up their question and their end', async () => {
  const s = await stage()
  const first = await program(s)
  const run = await first.start({ prompt: 'hold a', callId: 'a' })
  const { id } = await first.startContinuable({ prompt: 'hold b', callId: 'b' })
  const asking = await s.puppet.held('hold b')
  const answer = asking.call('report', { output: 'Which?', wait: true })
  const [question] = await first.wait([id])
  await first.close()
  await expect(run.result).rejects.toMatchObject(refusal('UNAVAILABLE', 'closed', 'children go on'))
  await expect(first.listChildren()).rejects.toMatchObject(refusal('UNAVAILABLE', 'closed'))

  const second = await program(s)
  const rerun = await second.start({ prompt: 'hold a', callId: 'a' })
  await second.startContinuable({ prompt: 'hold b', callId: 'b' })
  expect(await second.wait([id])).toEqual([{ ...question, question: true }])
  await second.followup(id, 'That one.', { callId: 'answer' })
  asking.finish((await answer).text)
  ;(await s.puppet.held('hold a')).finish('A')

  expect(await rerun.result).toMatchObject({ agent_id: run.id, output: 'A' })
  expect(await second.wait()).toMatchObject([{ agent_id: id, output: expect.stringContaining('That one.') }])
})

test('an id with other content is refused, naming what differs, also when both calls come at once', async () => {
  const s = await stage()
  const client = await program(s)
  const outputSchema = { type: 'object', properties: {} }
  const { id } = await client.startContinuable({ prompt: 'hold a', outputSchema, callId: 'a' })
  await client.followup(id, 'more', { callId: 'b' })

  const reordered = { properties: {}, type: 'object' }
  expect(await client.startContinuable({ callId: 'a', outputSchema: reordered, prompt: 'hold a' })).toMatchObject({
    id,
  })
  const differs = (words: string) => refusal('INVALID_ARGUMENT', id, `another ${words},`, 'new callId')
  await expect(client.startContinuable({ prompt: 'b', callId: 'a' })).rejects.toMatchObject(
    differs('prompt, outputSchema'),
  )
  await expect(client.start({ prompt: 'hold a', outputSchema, callId: 'a' })).rejects.toMatchObject(differs('method'))
  await expect(client.followup(id, 'less', { callId: 'b' })).rejects.toMatchObject(differs('message'))
  await expect(client.land(id, { callId: 'b' })).rejects.toMatchObject(differs('method'))
  await expect(client.start({ prompt: 'x', callId: ' ' })).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'blank'))
  const both = await Promise.allSettled(['x', 'y'].map((prompt) => client.startContinuable({ prompt, callId: 'c' })))
  expect(both.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
  expect(s.world.logs()).toHaveLength(2)
})

test('an id belongs to its workspace and its depth, and moves with the workspace', async () => {
  const s = await stage()
  const [other, moved] = [join(s.world.root, 'other'), join(s.world.root, 'moved')]
  const idIn = async (given: RuntimeOptions) => {
    const client = await program(s, given)
    return (await (await client.start({ prompt: 'x', callId: 'same' })).result.finally(client.close)).agent_id
  }
  mkdirSync(other)
  const ids = [await idIn({}), await idIn({ env: { SUBAGENT_PARENT_DEPTH: '1' } }), await idIn({ workspace: other })]

  renameSync(other, moved)
  expect(await idIn({ workspace: moved })).toBe(ids[2])
  mkdirSync(other)
  ids.push(await idIn({ workspace: other }))

  expect(new Set(ids).size).toBe(4)
  expect([await idIn({ workspace: moved }), await idIn({ workspace: other })]).toEqual(ids.slice(2))
  expect(s.puppet.inputs).toHaveLength(4)
})

test('each of the messages that one activation runs has an outcome of its own', async () => {
  const s = await stage()
  const client = await program(s)
  const { id, messageId } = await client.startContinuable({ prompt: 'hold a' })
  const held = await s.puppet.held('hold a')
  const ids = [messageId]
  for (const text of ['b', 'withdrawn', 'c']) ids.push((await client.followup(id, text)).messageId)
  await client.withdraw(id, ids[2])
  const outcomes = Promise.all(ids.map((each) => client.outcome(id, each)))
  await held.call('report', { output: 'This ends no such wait.' })
  held.finish({ stopReason: 'error', output: 'A', diagnostic: 'broke' })

  expect(await outcomes).toMatchObject([
    { stop_reason: 'error', output: 'A', diagnostic: expect.stringContaining('broke') },
    { stop_reason: 'completed', output: 'b' },
    { stop_reason: 'aborted', output: '', diagnostic: expect.stringContaining('withdrawn') },
    { stop_reason: 'completed', output: 'c' },
  ])
  await expect(client.outcome(id, 'msg_other')).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'has no message'))
})

test('a program takes no notice of a host that has quit, and leaves a host none that it has had', async () => {
  const s = await stage()
  const [host, crashed] = [await program(s), await program(s)]
  const { id } = await host.startContinuable({ prompt: 'hold host' })
  const own = await crashed.startContinuable({ prompt: 'hold own', callId: 'own' })
  await Promise.all([host.close(), crashed.close()])
  for (const name of ['hold host', 'hold own']) (await s.puppet.held(name)).finish()
  for (const each of [id, own.id]) await s.until(each, 'ready')

  const client = await program(s)
  await client.startContinuable({ prompt: 'hold own', callId: 'own' })

  expect(await client.wait()).toMatchObject([{ agent_id: own.id }])
  expect(await client.wait()).toEqual([])
  expect(settlements(await s.runtime.wait())).toMatchObject([{ agent_id: id }])
})

test("a workflow's id gives that run's value, and disposing of it stops no later run", async () => {
  const s = await stage()
  const first = { script: 'return [await agent(args.word)]', args: { word: 'one' }, callId: 'flow' }
  const { id, result } = await s.runtime.workflow(first)
  expect(await result).toMatchObject({ structured: ['one'] })
  const client = await program(s)
  const later = await client.workflow({ resumeFrom: id, args: { word: 'hold two' }, callId: 'flow' })
  const held = await s.puppet.held('hold two')

  const again = await client.workflow(first)
  await again.dispose()
  held.finish('two')

  expect(await again.result).toEqual(await result)
  expect(await later.result).toMatchObject({ agent_id: id, structured: ['two'] })
})

test('a signal stops a one-shot, and only ends a wait', async () => {
  const s = await stage()
  const client = await program(s)
  const stop = new AbortController()
  const { signal } = stop
  const run = await client.start({ prompt: 'hold a', signal })
  const { id, messageId } = await client.startContinuable({ prompt: 'hold b' })
  const waits = Promise.allSettled([client.wait([id], { signal }), client.outcome(id, messageId, { signal })])

  stop.abort('enough')

  expect(await waits).toMatchObject([{ reason: 'enough' }, { reason: 'enough' }])
  expect(await run.result).toMatchObject({ stop_reason: 'aborted' })
  await expect(client.start({ prompt: 'never', signal })).rejects.toBe('enough')
  expect(await s.status(id)).toBe('running')
  expect(s.world.logs()).toHaveLength(2)
})

test("what needs the runtime's own process is refused with the fix, and so is a second runtime", async () => {
  const s = await stage()
  const client = await program(s)
  const untyped = client as unknown as Stage['runtime']
  const outside = refusal('UNSUPPORTED_CAPABILITY', 'plugin', 'createRuntime')

  expect(await client.list()).toEqual(s.runtime.list())
  expect(() => untyped.registerProvider(s.puppet.provider)).toThrow(expect.objectContaining(outside))
  await expect(untyped.start({ prompt: 'x', parent: 'sa_x' })).rejects.toMatchObject(outside)
  await expect(untyped.wait([], { parent: 'sa_x' })).rejects.toMatchObject(outside)
  await expect(client.workflow({ script: 'return 1', args: { seen: new Set() } })).rejects.toMatchObject(
    refusal('INVALID_ARGUMENT', 'args', 'JSON'),
  )
  await expect(createRuntime({ env: s.world.env })).rejects.toMatchObject(refusal('UNAVAILABLE', 'connectRuntime'))
  await expect(
    program(s, { dataDir: join(s.world.root, 'unused'), env: { SUBAGENT_RUNTIME: 'embedded' } }),
  ).rejects.toMatchObject(refusal('BAD_CONFIG', 'SUBAGENT_RUNTIME', 'createRuntime'))
  s.expectNothingCreated()
})
