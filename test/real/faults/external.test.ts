import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { BACKGROUND, type BackEnd, calling, cue, HANG, stage, timesIn, wordsOf } from '../../contract/back-end.ts'
import { killRuntime, runningOn } from '../../durability/support.ts'
import { alive, descendantsOf } from '../../support/processes.ts'
import { ASKING, answering, requestsOf } from '../answering.ts'
import { claudeCode } from '../claude-code.ts'
import { codex } from '../codex.ts'
import { gemini } from '../gemini.ts'
import { opencode } from '../opencode.ts'

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='

/** Where each keeps its sessions, in the home. */
const SESSIONS: Record<string, string> = { codex: '.codex', 'claude-code': '.claude/projects', gemini: '.gemini/tmp' }

type Staged = Awaited<ReturnType<typeof stage>>

/** Kills the runtime, and has `meanwhile` run once nothing of it is left. */
async function reboot({ world, host }: Staged, meanwhile: () => void) {
  const pids = descendantsOf((await runningOn(world)).pid).map(({ pid }) => pid)
  await host.close()
  await killRuntime(world)
  await expect.poll(() => alive(pids)).toEqual([])
  meanwhile()
  Object.assign(host, await world.server())
}

test.for<BackEnd>([codex, claudeCode, gemini])(
  '$provider is given a message that it had not read, once and with its image, though an earlier one had its words',
  async (backEnd) => {
    const replies = ['first', HANG]
    const staged = await stage(backEnd, { look: [() => replies.shift() ?? 'seen'] })
    const { world, start, send, requestsFor, settlementOf } = staged
    world.write('a.png', Buffer.from(PIXEL, 'base64'))
    const [sessions, before] = [join(world.home, SESSIONS[backEnd.provider]), join(world.root, 'before')]
    const { agent_id } = await start('look')
    cpSync(sessions, before, { recursive: true, verbatimSymlinks: true })
    await send(agent_id, 'look', { files: ['a.png'] })
    await expect.poll(() => requestsFor('look')).toHaveLength(2)

    // The session and our log, as they were when the prompt was about to be sent.
    await reboot(staged, () => {
      rmSync(sessions, { recursive: true })
      cpSync(before, sessions, { recursive: true, verbatimSymlinks: true })
      const events = world.events(agent_id)
      const began = events.findLastIndex(({ type }) => type === 'turn-started')
      const sent = events.findIndex(({ type, seq }) => type === 'state' && seq > began)
      const lines = readFileSync(world.logOf(agent_id), 'utf8').split(/(?<=\n)/)
      writeFileSync(world.logOf(agent_id), lines.slice(0, sent + 1).join(''))
    })

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'seen' })
    const resumed = requestsFor('look')[2]
    expect(timesIn(resumed, cue('look'))).toBe(2)
    expect(JSON.stringify(resumed.body).split(PIXEL)).toHaveLength(2)
    expect(wordsOf(resumed)).not.toContain('The runtime stopped')
  },
)

test.for<BackEnd>([codex, claudeCode, gemini])(
  '$provider never starts blank when its session is gone',
  async (backEnd) => {
    const write = () => calling(backEnd.writeFile(join(staged.world.workspace, 'a.txt'), 'a'))
    const staged: Staged = await stage(backEnd, { work: [write, HANG] })
    const { world, start, requestsFor, settlementOf } = staged
    const { agent_id } = await start('work', BACKGROUND)
    await expect.poll(() => requestsFor('work')).toHaveLength(2)

    const sessions = backEnd === codex ? '.codex/sessions' : SESSIONS[backEnd.provider]
    await reboot(staged, () => rmSync(join(world.home, sessions), { recursive: true }))

    expect(await settlementOf(agent_id)).toMatchObject({
      stop_reason: 'error',
      diagnostic: expect.stringMatching(/^NOT_RESUMABLE: /),
    })
    expect(requestsFor('work')).toHaveLength(2)
  },
)

test.for([
  { backEnd: codex as BackEnd, signal: 'SIGKILL' },
  { backEnd: claudeCode, signal: 'SIGTERM' },
  { backEnd: opencode, signal: 'SIGKILL' },
])('$backEnd.provider still waits for its approval after $signal, and gets it', async ({ backEnd, signal }) => {
  const replies = [
    () => calling(backEnd.ourTool!('request_access', { write: folder, reason: 'The notes live there.' })),
    () => calling(backEnd.writeFile(join(folder, 'note.txt'), 'granted')),
  ]
  const { world, host, start, requestsFor, settlementOf } = await stage(
    backEnd,
    { work: [() => replies.shift()?.() ?? 'done'] },
    ASKING,
  )
  const folder: string = join(world.root, 'notes')
  const { agent_id } = await start('work', BACKGROUND)
  const asked = () => requestsOf(world, agent_id)
  await expect.poll(asked).toHaveLength(1)

  const { pid } = await runningOn(world)
  process.kill(pid, signal)
  await expect.poll(() => alive([pid])).toEqual([])
  expect((await host.call('list_agents')).agents).toMatchObject([{ status: 'running', waiting_for: 'approval' }])
  await answering(world, agent_id, 'approve')

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'done' })
  expect(wordsOf(requestsFor('work')[1])).toContain(`The user has granted you ${folder}`)
  expect([asked().length, existsSync(join(folder, 'note.txt'))]).toEqual([1, true])
})

test('a program that outlives its runtime and its watcher is ended before another works in its session', async () => {
  let old: number[] = []
  let survivors: number[] | undefined
  const { world, start, requestsFor, settlementOf } = await stage(claudeCode, {
    work: [() => (old.length === 0 ? HANG : ((survivors = alive(old)), 'resumed'))],
  })
  const { agent_id } = await start('work', BACKGROUND)
  await expect.poll(() => requestsFor('work')).toHaveLength(1)
  const tree = descendantsOf((await runningOn(world)).pid)
  old = tree.map(({ pid }) => pid)

  for (const { pid, command } of tree) if (command.startsWith('/bin/sh -c')) process.kill(pid, 'SIGKILL')
  await killRuntime(world)

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'resumed' })
  expect(survivors).toEqual([])
})
