import { readFileSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { isNewer } from '../../src/daemon/wire.ts'
import { VERSION } from '../../src/runtime/util/version.ts'
import { gate } from '../support/gate.ts'
import { createWorld } from '../support/world.ts'
import { copyOfBuild } from './crash/copy.ts'
import { pathsIn, runningOn, startsOn } from './support.ts'

function relabel(entry: string, from: string, to: string) {
  for (const file of pathsIn(dirname(entry)).filter((path) => path.endsWith('.js'))) {
    const code = readFileSync(file, 'utf8')
    if (code.includes(`version:"${from}"`)) writeFileSync(file, code.replace(`version:"${from}"`, `version:"${to}"`))
  }
}

test('a newer server lets an older runtime finish its work and leave, and the older never sends the newer away', async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'finished') })
  const entry = copyOfBuild(join(world.root, 'older'))
  relabel(entry, VERSION, '0.0.9')
  const [older, newer] = await Promise.all([world.server({ entry }), world.server()])
  const pending = older.call('subagent', { prompt: 'work' })
  await held.reached

  expect((await newer.call('list_agents')).agents).toMatchObject([{ status: 'running' }])
  expect(await runningOn(world)).toMatchObject({ version: '0.0.9' })
  held.open()
  const { agent_id, result } = await pending
  expect(result.stop_reason).toBe('completed')
  // It leaves a successor if it found the agent at rest just before that settled, and otherwise none.
  await expect.poll(() => runtimeStatus(world.dataDir)).not.toMatchObject({ version: '0.0.9' })

  await newer.call('list_agents')
  const starts = startsOn(world)
  for (const server of [older, newer, older, newer])
    expect((await server.call('send_message', { agent_id, message: 'more', wait: true })).result.output).toBe(
      'finished',
    )
  expect(await runningOn(world)).toMatchObject({ version: VERSION })
  expect(startsOn(world)).toBe(starts)
})

test('a later build of the same version replaces a runtime with no work before its first call', async () => {
  const world = await createWorld()
  const entry = copyOfBuild(join(world.root, 'earlier'))
  utimesSync(entry, 1, 1)
  const [earlier, later] = await Promise.all([world.server({ entry }), world.server()])
  await earlier.call('list_agents')

  for (const server of [later, earlier, later, earlier]) {
    expect((await server.call('list_agents')).isError).toBe(false)
    expect(startsOn(world)).toBe(2)
  }
})

test('a server whose files were replaced by an older release launches its own', async () => {
  const world = await createWorld()
  const entry = copyOfBuild(join(world.root, 'installed'))
  const host = await world.server({ entry })
  relabel(entry, VERSION, '0.0.9')

  expect((await host.call('list_agents')).isError).toBe(false)

  expect(await runningOn(world)).toMatchObject({ version: VERSION })
  expect(startsOn(world)).toBe(1)
})

test('releases have one order, so that no two send each other away', () => {
  const versions = ['0.9.0', '0.10.0', '1.0.0-beta.2', '1.0.0-beta.10', '1.0.0', '1.0.1']
  const releases = versions.flatMap((version) => [1, 2].map((builtAt) => ({ version, builtAt })))
  for (const [i, a] of releases.entries())
    for (const [j, b] of releases.entries()) expect(isNewer(a, b), JSON.stringify([a, b])).toBe(i > j)
})
