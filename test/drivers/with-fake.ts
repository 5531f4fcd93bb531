import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import type { Settlement, SettingsInput } from '../../src/index.ts'
import type { ProviderSettings } from '../../src/runtime/contract/settings.ts'
import { createWorld } from '../support/world.ts'

/** A runtime whose provider `fake` runs a program that is built on fake-peer.js. */
export async function withFake(
  driver: 'acp' | 'dsh-sdk',
  fake: object = {},
  { entry, ...settings }: SettingsInput & { entry?: ProviderSettings } = {},
) {
  const world = await createWorld()
  const log = world.write(`${world.root}/requests`, '')
  const file = fileURLToPath(new URL(driver === 'acp' ? 'fake-acp.js' : 'fake-dsh.js', import.meta.url))
  const env = { FAKE: JSON.stringify({ ...fake, log }) }
  const provider = { driver, command: process.execPath, args: [file], env, sandbox: 'provider-managed' as const }
  world.setSettings({ ...settings, providers: { fake: { ...provider, ...entry } } })
  const runtime = await world.runtime()
  const request = (steps: object[], options: object) => ({
    provider: 'fake',
    prompt: JSON.stringify(steps),
    ...options,
  })
  const settled = async (id: string) => (await runtime.wait([id])).at(-1) as Settlement

  return {
    world,
    runtime,
    settled,
    run: async (steps: object[], options = {}) => (await runtime.start(request(steps, options))).result,
    begin: async (steps: object[], options = {}) => (await runtime.startContinuable(request(steps, options))).id,
    send: (id: string, steps: object[], options = {}) =>
      runtime.followup(id, JSON.stringify(steps), options).then(() => settled(id)),
    /** What the program was sent. */
    received: (method: string) =>
      readFileSync(log, 'utf8')
        .split('\n')
        .flatMap((line) => (line ? [JSON.parse(line)] : []))
        .filter((each) => each.method === method),
  }
}
