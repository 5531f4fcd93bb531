import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { runtimeStatus, stopRuntime } from '../../src/daemon/control.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import { shareRuntime } from '../support/shared-runtime.ts'
import { BACKGROUND, type BackEnd, calling, cue, giving, HANG, SCHEMA, stage, timesIn, wordsOf } from './back-end.ts'
import { resuming } from './resuming.ts'
import { steering } from './steering.ts'

export async function runtimePid(dataDir: string): Promise<number> {
  const status = await runtimeStatus(dataDir)
  if (!status.running) throw new Error('No runtime is running')
  return status.pid
}

/** What every provider guarantees, whatever runs its children. */
export function contractSuite(backEnd: BackEnd) {
  describe(`a child on ${backEnd.provider}`, () => {
    shareRuntime()
    oneTurn(backEnd)
    options(backEnd)
    files(backEnd)
    if (backEnd.can.continue) continuing(backEnd)
    ourTools(backEnd)
    steering(backEnd)
    resuming(backEnd)
  })
}

function oneTurn(backEnd: BackEnd) {
  const { provider, can } = backEnd

  test('answers, is listed, and leaves no process behind', async () => {
    const { world, host, start } = await stage(backEnd, { ask: [{ text: 'pong', usage: { input: 70, output: 7 } }] })

    const reply = await start('ask')

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', output: 'pong', provider })
    expect(reply.status).toBe(can.continue ? 'ready' : 'done')
    if (can.usage) expect(reply.result.usage).toMatchObject({ input_tokens: 70, output_tokens: 7 })
    expect((await host.call('list_agents')).agents).toMatchObject(can.continue ? [{ provider, status: 'ready' }] : [])
    needs('ps')
    const pid = await runtimePid(world.dataDir)
    await expect.poll(() => descendantsOf(pid)).toEqual([])
  })

  test.for([
    ['of 1 MB', 'All work and no play. '.repeat(48_000)],
    ["with Unicode's line breaks", 'a\u2028b\u2029c\u0085d'],
    ['that begins with -', '--help'],
    ['that begins with /', '/help'],
    ['that begins with @', '@note.txt'],
  ])('gets a prompt %s as it was written', async ([, beginning]) => {
    const { world, start, requestsFor } = await stage(backEnd)
    world.write('note.txt', 'never inlined')
    const prompt = `${beginning} ${cue('odd')}`

    const reply = await start('odd', { prompt })

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', output: 'did odd' })
    const words = wordsOf(requestsFor('odd')[0])
    expect([words.includes(prompt), words.includes('never inlined')]).toEqual([true, false])
  })

  test('ends as an error, with the cause and the model, when its model fails', async () => {
    const { start, requestsFor } = await stage(backEnd, { fail: [{ status: 400, error: 'the pelican is unwell' }] })

    const reply = await start('fail')

    expect(reply.result, reply.text).toMatchObject({
      stop_reason: 'error',
      diagnostic: expect.stringContaining('the pelican is unwell'),
      model: expect.stringContaining(requestsFor('fail')[0].model),
    })
  })

  test('hangs up on its model when it is interrupted', async () => {
    const { host, start, requestsFor, settlementOf } = await stage(backEnd, { hang: [HANG] })
    const { agent_id } = await start('hang', BACKGROUND)
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)

    await host.call('interrupt_agent', { agent_id })

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'aborted' })
    await requestsFor('hang')[0].closed
  })

  test('can be interrupted before its turn has begun', async () => {
    const { host, start, send, settlementOf } = await stage(backEnd, { hang: [HANG] })
    const { agent_id } = await start('hang', BACKGROUND)

    await host.call('interrupt_agent', { agent_id })

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'aborted' })
    if (can.continue) expect((await send(agent_id, 'next')).result).toMatchObject({ output: 'did next' })
  })

  test(`leaves no process after kill -9 of the runtime, and ${can.resume === false ? 'says that its turn was cut off' : 'finishes its turn'}`, async () => {
    needs('ps')
    let killed = false
    const { world, start, send, requestsFor, settlementOf } = await stage(backEnd, {
      hang: [() => (killed ? 'resumed' : HANG)],
    })
    const { agent_id } = await (can.continue ? start('first') : start('hang', BACKGROUND))
    if (can.continue) await send(agent_id, 'hang', {})
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)
    const pid = await runtimePid(world.dataDir)
    const pids = descendantsOf(pid).map((each) => each.pid)

    killed = true
    process.kill(pid, 'SIGKILL')

    await expect.poll(() => alive([pid, ...pids])).toEqual([])
    expect(await settlementOf(agent_id)).toMatchObject(
      can.resume === false
        ? { stop_reason: 'error', diagnostic: expect.stringContaining('The runtime stopped during this turn') }
        : { stop_reason: 'completed', output: 'resumed' },
    )
    expect(requestsFor('hang').map((each) => timesIn(each, cue('hang')))).toEqual(can.resume === false ? [1] : [1, 1])
    if (!can.continue) return
    expect((await send(agent_id, 'after')).result).toMatchObject({ stop_reason: 'completed', output: 'did after' })
    expect(wordsOf(requestsFor('after')[0])).toContain('did first')
  })
}

function options(backEnd: BackEnd) {
  const { can, model } = backEnd
  const lacking = {
    ...(!can.continue && { mode: 'continuable' }),
    ...(!can.persona && { persona: 'A heron.' }),
    ...(!can.outputSchema && { output_schema: SCHEMA }),
    ...(!model && { model: 'some-model' }),
  }

  test.for(Object.entries(lacking))('is refused %s, which it cannot honour', async ([option, value]) => {
    const { start, played } = await stage(backEnd)
    expect((await start('any', { [option]: value })).text).toMatch(/^UNSUPPORTED_CAPABILITY: /)
    expect(played).toEqual([])
  })

  if (can.persona) {
    test('has its persona to itself', async () => {
      const { start, requestsFor } = await stage(backEnd)
      await start('heron', { persona: 'You are a heron.' })
      await start('plain')
      expect(wordsOf(requestsFor('heron')[0])).toContain('You are a heron.')
      expect(wordsOf(requestsFor('plain')[0])).not.toContain('You are a heron.')
    })
  }

  if (model) {
    test('runs on the model that was asked for', async () => {
      const { start, requestsFor } = await stage(backEnd)
      const reply = await start('any', { model: model.ask })
      expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', model: model.ask })
      expect(requestsFor('any')[0].model).toBe(model.seen)
    })
  }

  if (can.outputSchema) {
    test('gives a value that fits the schema, which binds no follow-up', async () => {
      const { start, send } = await stage(backEnd, { count: [giving(backEnd, { count: 3 }), 'handed in'] })
      const reply = await start('count', { output_schema: SCHEMA })
      expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', structured: { count: 3 } })
      if (!can.continue) return
      const { result } = await send(reply.agent_id, 'chat')
      expect([result.stop_reason, result.output, result.structured]).toEqual(['completed', 'did chat', undefined])
    })

    test('ends as an error when its value does not fit the schema', async () => {
      const { start } = await stage(backEnd, { count: [giving(backEnd, { count: 'three' }), 'gave up'] })
      const { result } = await start('count', { output_schema: SCHEMA })
      expect([result.stop_reason, result.structured]).toEqual(['error', undefined])
    })
  }
}

function files(backEnd: BackEnd) {
  const { can } = backEnd
  const writing = async (path: string) => {
    let file = ''
    const staged = await stage(backEnd, { write: [() => calling(backEnd.writeFile(file, 'pelican\n')), 'wrote it'] })
    file = join(staged.world.workspace, path)
    staged.world.write('inner/.keep', '')
    return { ...staged, file }
  }

  test('writes in its directory, and its transcript shows that', async () => {
    const { host, start, file } = await writing('made.txt')

    const reply = await start('write')

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', output: 'wrote it' })
    expect(readFileSync(file, 'utf8')).toBe('pelican\n')
    if (can.changedFiles) expect(reply.result.changed_files).toEqual(['made.txt'])
    const { text } = await host.call('read_agent', { agent_id: reply.agent_id, view: 'transcript' })
    expect(text).toMatch(/Play <<write>>.*made\.txt.*wrote it/s)
  })

  if (can.sandbox) {
    test.for([
      ['when it is read-only', { sandbox: 'read-only' }],
      ['outside its directory', { cwd: 'inner' }],
    ] as const)('cannot write %s, and its parent is told', async ([, limits]) => {
      const { start, file } = await writing('made.txt')

      const reply = await start('write', limits)

      expect(existsSync(file)).toBe(false)
      expect(reply.result, reply.text).toMatchObject({ denied: [expect.stringContaining('made.txt')] })
      expect(reply.result.changed_files).toBeUndefined()
    })
  } else {
    test('says that its sandbox is provider-managed', async () => {
      const { start } = await stage(backEnd)
      expect((await start('any')).text).toContain('provider-managed')
    })
  }

  const command = backEnd.shell?.('echo "seen:$PLAIN_SETTING:$UNRELATED_API_KEY:$SUBAGENT_API_KEY:end"')
  if (command) {
    test("sees the host's environment but none of its keys", async () => {
      const env = { PLAIN_SETTING: 'plain', UNRELATED_API_KEY: 'dummy-unrelated' }
      const { start } = await stage(backEnd, { look: [calling(command), ([result]) => result] }, { env })
      const reply = await start('look')
      expect(reply.result.output, reply.text).toContain('seen:plain:::end')
    })
  }
}

function continuing(backEnd: BackEnd) {
  test('is continued with its history, also by a new runtime', async () => {
    const { world, start, send, requestsFor } = await stage(backEnd)
    const { agent_id } = await start('one')

    const second = await send(agent_id, 'two')
    await stopRuntime(world.dataDir)
    const third = await send(agent_id, 'three')

    expect([second.result?.output, third.result?.output], third.text).toEqual(['did two', 'did three'])
    if (backEnd.can.usage) expect(third.result.usage).toMatchObject({ input_tokens: 10, output_tokens: 5 })
    expect(wordsOf(requestsFor('three')[0])).toMatch(/<<one>>.*did one.*<<two>>.*did two.*<<three>>/s)
  })

  test('runs messages that arrive mid-turn one at a time, in order', async () => {
    const held = gate()
    const { start, send, played, settlementOf } = await stage(backEnd, {
      one: [() => held.pass().then(() => 'did one')],
    })
    const { agent_id } = await start('one', BACKGROUND)
    await held.reached

    await send(agent_id, 'two', {})
    await send(agent_id, 'three', {})
    held.open()

    expect(await settlementOf(agent_id)).toMatchObject({
      output: 'did three',
      earlier_turns: [{ output: 'did one' }, { output: 'did two' }],
    })
    expect(played.map(({ part }) => part)).toEqual(['one', 'two', 'three'])
  })

  test('takes a new message in place of the turn that it interrupts', async () => {
    const { start, send, requestsFor } = await stage(backEnd, { hang: [HANG] })
    const { agent_id } = await start('hang', BACKGROUND)
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)

    const { result } = await send(agent_id, 'instead', { interrupt: true, wait: true })

    expect(result).toMatchObject({ stop_reason: 'completed', output: 'did instead' })
  })

  test('goes on after a turn that failed', async () => {
    const { start, send, requestsFor } = await stage(backEnd, { fail: [{ status: 400 }] })
    const { agent_id } = await start('one')

    expect((await send(agent_id, 'fail')).result).toMatchObject({ stop_reason: 'error' })
    expect((await send(agent_id, 'again')).result).toMatchObject({ stop_reason: 'completed', output: 'did again' })
    expect(wordsOf(requestsFor('again')[0])).toContain('did one')
  })
}

function ourTools(backEnd: BackEnd) {
  const report = backEnd.ourTool?.('report', { output: 'early finding' })
  const delegate = backEnd.ourTool?.('subagent', { provider: 'spawn', prompt: cue('leaf') })
  if (!report || !delegate) return

  if (backEnd.can.continue) {
    test('reports to its parent while it works, also after a resume', async () => {
      const held = gate()
      const { host, start, send, settlementOf } = await stage(backEnd, {
        tell: [calling(report), () => held.pass().then(() => 'told')],
      })
      const { agent_id } = await start('one')
      await send(agent_id, 'tell', {})
      await held.reached

      const { notices } = await host.call('wait_agent', { timeout_seconds: 1 })
      held.open()

      expect(notices).toMatchObject([{ source: 'subagent-report', agent_id, output: 'early finding' }])
      expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'told' })
    })
  }

  test('delegates in its turn, with one slot for both', async () => {
    const settings = { limits: { maxConcurrent: 1, maxExternal: 1 } }
    const { host, start } = await stage(backEnd, { lead: [calling(delegate), ([result]) => result] }, { settings })

    const reply = await start('lead')

    expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed' })
    expect(reply.result.output).toContain('did leaf')
    expect(reply.result).not.toHaveProperty('earlier_turns')
    const { agents } = await host.call('list_agents', { scope: 'descendants' })
    expect(agents.at(-1)).toMatchObject({ provider: 'spawn', depth: 2, parent_id: reply.agent_id })
  })

  test('cannot delegate past maxDepth', async () => {
    const settings = { limits: { maxDepth: 1 } }
    const { start } = await stage(backEnd, { lead: [calling(delegate), ([result]) => result] }, { settings })
    expect((await start('lead')).result.output).toContain('DEPTH_EXCEEDED')
  })
}
