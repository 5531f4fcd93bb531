import {
  appendFileSync,
  closeSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { tail } from '../../src/runtime/store/tail.ts'
import type { Script } from '../support/scripted-model.ts'
import { WINDOWS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

async function watch(script?: Script) {
  const world = await createWorld({ script })
  const runtime = await world.runtime()
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const client = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  onTestFinished(() => client.close())
  const finish = async (prompt: string) => {
    const { id } = await runtime.startContinuable({ prompt })
    await runtime.wait([id])
    return id
  }
  const tokens = async () =>
    (await client.service.survey({})).agents.map(({ activity }) => activity?.usage.input_tokens)
  return { world, runtime, service: client.service, finish, tokens }
}

/** libuv's flag for a file that no other program may open. Node has no name for it. */
const UV_FS_O_EXLOCK = 0x10000000

/** A folder, or a locked file on Windows, where a folder reads as an empty log. Returns what lets go of it. */
function putUnreadable(path: string) {
  if (!WINDOWS) {
    mkdirSync(path)
    writeFileSync(`${path}/entry`, '')
    return () => {}
  }
  writeFileSync(path, '\n')
  const fd = openSync(path, UV_FS_O_EXLOCK)
  return () => closeSync(fd)
}

test('counts each turn and token once, however many surveys overlap', async () => {
  const { world, runtime, service, finish, tokens } = await watch()
  const id = await finish('x'.repeat(300_000))
  expect(await Promise.all([tokens(), tokens()])).toEqual([[10], [10]])
  await runtime.followup(id, 'y'.repeat(300_000))
  await runtime.wait([id])
  const [first, second] = await Promise.all([service.survey({}), service.survey({})])
  expect(first).toEqual(second)
  expect(first.agents[0]?.activity?.turns).toMatchObject([{ stop_reason: 'completed' }, { stop_reason: 'completed' }])
  expect(await tokens()).toEqual([10 * world.model.requests.length])
})

test('forgets a log that was removed or replaced', async () => {
  const { world, finish, tokens } = await watch()
  const path = world.logOf(await finish('task'))
  const using = (count: number) => readFileSync(path, 'utf8').replace(/"input_tokens":\d+/, `"input_tokens":${count}`)
  expect(await tokens()).toEqual([10])

  writeFileSync(`${path}.new`, using(20))
  renameSync(`${path}.new`, path)
  expect(await tokens()).toEqual([20])

  // The very same file comes back, so only having forgotten it can explain the new count.
  const edited = using(30)
  renameSync(path, `${path}.away`)
  expect(await tokens()).toEqual([])
  writeFileSync(`${path}.away`, edited)
  renameSync(`${path}.away`, path)
  await finish('another')
  expect(await tokens()).toEqual([30, 10])
})

test('surveys the others when one log cannot be read, and tries it again', async () => {
  const { world, runtime, service, finish, tokens } = await watch(({ task }) =>
    task === 'hang' ? { after: 'hang' } : 'ok',
  )
  const { id: agentId } = await runtime.startContinuable({ prompt: 'hang' })
  await finish('other')
  const path = world.logOf(agentId)
  renameSync(path, `${path}.away`)
  const release = putUnreadable(path)
  expect(await tokens()).toEqual([undefined, 10])
  await expect(service.events({ agentId, offset: 0 })).rejects.toThrow(/^UNAVAILABLE: .*could not be read/)

  release()
  rmSync(path, { recursive: true })
  renameSync(`${path}.away`, path)
  expect(await tokens()).toEqual([0, 10])
})

test('gives a long log in parts, and is live until the last', async () => {
  const { world, service, finish } = await watch()
  const agentId = await finish('task')
  const note = { type: 'note', text: 'x'.repeat(3 * 2 ** 20), seq: 0, at: 0 }
  appendFileSync(world.logOf(agentId), `${JSON.stringify(note)}\n`.repeat(2))
  const first = await service.events({ agentId, offset: 0 })
  const last = await service.events({ agentId, offset: first.offset })
  expect([first.live, last.live]).toEqual([true, false])
  expect(first.events.length + last.events.length).toBe(world.events(agentId).length)
  await expect(service.events({ agentId, offset: last.offset + 1 })).rejects.toThrow(/^INVALID_ARGUMENT/)
})

test('reads whole lines at any size of part, skips a damaged one, and waits at a torn one', async () => {
  const world = await createWorld()
  const line = (seq: number) => `${JSON.stringify({ type: 'note', text: 'é😀'.repeat(seq), seq, at: 0 })}\n`
  const whole = `${line(1)}damaged\n${line(9)}${line(2)}`
  const path = world.write('log', `${whole}{"type":"no`)
  for (let bytes = 1; bytes < 250; bytes += 1) {
    const parts = [tail(path, 0, bytes)]
    for (let last = parts[0]; last?.more; last = parts.at(-1)) parts.push(tail(path, last.offset, bytes))
    expect(parts.flatMap(({ events }) => events.map(({ seq }) => seq))).toEqual([1, 9, 2])
    expect(parts.at(-1)?.offset).toBe(Buffer.byteLength(whole))
  }
})
