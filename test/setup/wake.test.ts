import { existsSync } from 'node:fs'
import { expect, test } from 'vitest'
import { awaitWakeOfProcess } from '../../src/cli/wake.ts'
import { WAKE_MESSAGE } from '../../src/cli/wake/waiter.ts'
import { gate } from '../support/gate.ts'
import { createWorld } from '../support/world.ts'

// This process stands for Claude Code: it starts both the server and the hook.

test('the hook starts and creates nothing when no runtime is running, whatever the settings', async () => {
  const world = await createWorld()
  world.write(world.settingsFile, '{ broken')

  expect(await world.cli(['wake'])).toEqual({ code: 0, stdout: '', stderr: '' })
  expect(existsSync(world.dataDir)).toBe(false)
})

test("only the latest hook of the child's own host wakes, once, with a pointer, and the notice stays unread", async () => {
  const release = gate()
  const world = await createWorld({ script: async () => (await release.pass(), 'words of the child') })
  await world.runtime()
  const host = await world.server()
  const hook = () => awaitWakeOfProcess(world.dataDir, process.pid)
  expect(await hook()).toBeUndefined()
  await host.call('subagent', { prompt: 'go', run_in_background: true })

  expect(await awaitWakeOfProcess(world.dataDir, process.pid + 1)).toBeUndefined()
  const earlier = hook()
  const later = world.cli(['wake', world.dataDir], { cwd: world.home, env: { SUBAGENT_DATA_DIR: world.home } })
  expect(await earlier).toBeUndefined()
  release.open()

  expect(await later).toEqual({ code: 2, stdout: '', stderr: `${WAKE_MESSAGE}\n` })
  expect(await hook()).toBeUndefined()
  expect((await host.call('wait_agent', { timeout_seconds: 0 })).notices).toMatchObject([
    { output: 'words of the child' },
  ])
})

test('the hook ends quietly when a call takes the outcome first, or when its host has gone', async () => {
  const [first, never] = [gate(), gate()]
  const world = await createWorld({ script: async ({ task }) => (await { first, never }[task].pass(), 'done') })
  await world.runtime()
  const host = await world.server()
  await host.call('subagent', { prompt: 'first', run_in_background: true })

  const overtaken = awaitWakeOfProcess(world.dataDir, process.pid)
  const waited = host.call('wait_agent')
  first.open()
  expect((await waited).notices).toHaveLength(1)
  expect(await overtaken).toBeUndefined()

  await host.call('subagent', { prompt: 'never', run_in_background: true })
  const left = awaitWakeOfProcess(world.dataDir, process.pid)
  await host.close()
  expect(await left).toBeUndefined()
})
