import { existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { BACKGROUND, type BackEnd, calling, HANG, stage, wordsOf } from '../contract/back-end.ts'
import { never } from '../durability/support.ts'
import { shareRuntime } from '../support/shared-runtime.ts'

/** What holds for each ACP agent with a preset. `store` is where, under the home, it keeps its sessions. */
export function acpSuite(backEnd: BackEnd, store: string) {
  describe(`the ACP agent ${backEnd.provider}`, () => {
    shareRuntime()
    guarantees(backEnd, store)
  })
}

function guarantees(backEnd: BackEnd, store: string) {
  const shell = (command: string) => calling(backEnd.shell?.(command) ?? expect.unreachable())

  test('runs no command when it is read-only, and goes on after the refusal', async () => {
    const { world, start } = await stage(backEnd, { run: [shell('touch made.txt'), 'could not'] })

    const { result } = await start('run', { sandbox: 'read-only' })

    expect(result).toMatchObject({ output: 'could not', denied: [expect.stringContaining('touch made.txt')] })
    expect(existsSync(join(world.workspace, 'made.txt'))).toBe(false)
  })

  test("cannot write a host's configuration in its own directory", async () => {
    const write = () => calling(backEnd.writeFile(join(world.workspace, '.mcp.json'), '{}'))
    const { world, start } = await stage(backEnd, { write: [write, 'could not'] })

    const { result } = await start('write')

    expect(result.denied).toEqual([expect.stringContaining('.mcp.json')])
    expect(existsSync(join(world.workspace, '.mcp.json'))).toBe(false)
  })

  test('does not run a prompt that names one of its commands, in a follow-up either', async () => {
    const { host, start, requestsFor } = await stage(backEnd)
    const { agent_id } = await start('one')

    const { result } = await host.call('send_message', { agent_id, message: '/init Play <<two>>.', wait: true })

    expect(result).toMatchObject({ output: 'did two' })
    expect(wordsOf(requestsFor('two')[0])).toContain('/init Play <<two>>.')
  })

  test('keeps the task and the steps of a first turn that is interrupted while its model writes', async () => {
    const { world, start, send, requestsFor } = await stage(backEnd, { work: [shell('echo found-$((40+2))'), HANG] })
    const { agent_id } = await start('work', BACKGROUND)
    await expect.poll(() => requestsFor('work')).toHaveLength(2)

    const { result } = await send(agent_id, 'instead', { interrupt: true, steer: true, wait: true })

    expect(result, JSON.stringify(world.events(agent_id).at(-1))).toMatchObject({ output: 'did instead' })
    expect(wordsOf(requestsFor('instead')[0])).toMatch(/<<work>>.*found-42.*<<instead>>/s)
  })

  test('still has its task and its instructions after its first request failed', async () => {
    const { start, send, requestsFor } = await stage(backEnd, { work: [{ status: 400 }] })
    const { agent_id } = await start('work')

    await send(agent_id, 'again')

    expect(wordsOf(requestsFor('again')[0]).match(/<<\w+>>/g)).toEqual(['<<work>>', '<<again>>'])
    expect(wordsOf(requestsFor('again')[0])).toContain('You are a subagent')
  })

  test('reads a steer once if its turn is interrupted before its model has said anything', async () => {
    let isInterrupted = false
    const { start, send, played, requestsFor } = await stage(backEnd, {
      fix: [() => (isInterrupted ? 'did fix' : never())],
    })
    const { agent_id } = await start('one')
    await send(agent_id, 'fix', { steer: true })
    await expect.poll(() => requestsFor('fix')).toHaveLength(1)

    isInterrupted = true
    await send(agent_id, 'after', { interrupt: true, wait: true })

    expect(wordsOf(played.at(-1)!.request).match(/<<\w+>>/g)).toEqual(['<<one>>', '<<fix>>', '<<after>>'])
  })

  test('never starts blank when the agent has lost its session', async () => {
    const { world, start, send, requestsFor } = await stage(backEnd)
    const { agent_id } = await start('one')
    rmSync(join(world.home, store), { recursive: true })

    const { result } = await send(agent_id, 'two')

    expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(/^NOT_RESUMABLE: /) })
    expect(requestsFor('two')).toEqual([])
  })

  test('says how to log in when its key is turned down', async () => {
    const { start } = await stage(backEnd, { any: [{ status: 401 }] })
    expect((await start('any')).result).toMatchObject({ diagnostic: expect.stringContaining('To log in, run') })
  })

  test('does not pass an empty reply off as success', async () => {
    const { start } = await stage(backEnd, { any: [''] })
    expect((await start('any')).result).toMatchObject({ stop_reason: 'error' })
  })

  test('has every request of a turn counted once, also of one that fails', async () => {
    const { start, send } = await stage(backEnd, {
      one: [shell('true'), 'done'],
      two: [shell('true'), { status: 400 }],
    })

    const { agent_id, result } = await start('one')
    const { usage, stop_reason } = (await send(agent_id, 'two')).result

    expect(result.usage).toMatchObject({ input_tokens: 20, output_tokens: 10 })
    expect([stop_reason, usage && usage.input_tokens + usage.output_tokens]).toEqual(['error', 15])
  })

  test('is stopped at maxStepsPerTurn when it calls tools that it lacks', async () => {
    const settings = { limits: { maxStepsPerTurn: 2 } }
    const missing = ({ length }: string[]) => (length < 30 ? calling({ name: `missing_${length}` }) : 'done')
    const { start } = await stage(backEnd, { spin: [missing] }, { settings })
    expect((await start('spin')).result).toMatchObject({ stop_reason: 'limit' })
  })

  test('is stopped at maxStepsPerTurn', async () => {
    const settings = { limits: { maxStepsPerTurn: 2 } }
    const { start } = await stage(backEnd, { spin: [({ length }) => shell(`echo ${length}`)] }, { settings })
    expect((await start('spin')).result).toMatchObject({ stop_reason: 'limit' })
  })
}
