import { afterEach, expect, test, vi } from 'vitest'
import { createWorld } from '../support/world.ts'
import { refusal, stage } from './stage.ts'

afterEach(() => void vi.useRealTimers())

/** The outcome of `call`, with `ms` passing as soon as the plugin has set `globalThis.hangs`. */
async function after(ms: number, call: () => Promise<unknown>) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  const hanging = new Promise((resolve) => Object.assign(globalThis, { hangs: resolve }))
  const outcome = call().catch((error) => error)
  await hanging
  await vi.advanceTimersByTimeAsync(ms)
  vi.useRealTimers()
  return outcome
}

const HANG = '() => new Promise(() => globalThis.hangs())'

test('a plugin that never loads is refused by name, at once from then on, until it is mended', async () => {
  const s = await stage()
  const plugin = s.world.write('plugin.mjs', `export default ${HANG}`)
  s.setSettings({ plugins: [plugin] })
  const refused = refusal('BAD_CONFIG', plugin, 'had not returned after 10 s')

  expect(await after(10_000, () => s.begin('one'))).toMatchObject(refused)
  await expect(s.begin('two')).rejects.toMatchObject(refused)

  s.world.write('plugin.mjs', 'export default () => {}')
  expect(await s.run('three')).toMatchObject({ output: 'three' })
})

test('a start that a plugin never answers is refused by name', async () => {
  const world = await createWorld()
  const provider = `{ name: 'mute', description: '', capabilities: {}, driver: { name: 'mute', open() {} }, prepare: ${HANG} }`
  const plugin = world.write('plugin.mjs', `export default (runtime) => void runtime.registerProvider(${provider})`)
  const runtime = await world.runtime({ settings: { plugins: [plugin] } })

  const outcome = await after(30_000, () => runtime.start({ prompt: 'x', provider: 'mute' }))

  expect(outcome).toMatchObject(refusal('UNAVAILABLE', plugin, 'no answer in 30 s'))
  expect(world.logs()).toEqual([])
})
