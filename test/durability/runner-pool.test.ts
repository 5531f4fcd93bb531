import { join, resolve } from 'node:path'
import { PassThrough } from 'node:stream'
import { pathToFileURL } from 'node:url'
import { expect, onTestFinished, test, vi } from 'vitest'
import { RunnerPool } from '../../src/daemon/runner/pool.ts'
import { faultLine } from '../../src/daemon/runner/shared-state.ts'
import { PluginFaults } from '../../src/runtime/engine/plugin-faults.ts'

test('a runner that stands still is given up after 20 s, and one that is only slow never is', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] })
  onTestFinished(() => void vi.useRealTimers())
  const pool = new RunnerPool('/nowhere')
  const socket = Object.assign(new PassThrough(), { write: () => true })
  pool.accept(socket, 'other')
  const runner = await pool.start('other')
  const job = runner.call().catch((error) => error.detail)

  for (let beats = 0; beats < 5; beats++) {
    await vi.advanceTimersByTimeAsync(18_000)
    socket.emit('data', 'alive\n')
  }
  expect(pool.canStart('other')).toBe(true)
  await vi.advanceTimersByTimeAsync(22_000)

  expect(await job).toContain('stood still for 20 s')
  expect(pool.canStart('other')).toBe(false)
})

test("a plugin is not blamed for our own files, though the build lies below the plugin's folder", () => {
  const [build, plugin] = [resolve('/home/data/build'), resolve('/home/plugin.mjs')]
  const isBlamed = (file: string) => {
    const line = faultLine({ what: 'threw', stack: `at ${pathToFileURL(file).href}:1:1` }, build)
    return new PluginFaults().blame([plugin], JSON.parse(line.slice(1)))
  }

  expect([join(build, 'runner.js'), '/home2/other.js', '/home/lib.js'].map(isBlamed)).toEqual([false, false, true])
})
