import { chownSync, mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { refuseRootAt, refuseRootOn } from '../../src/runtime/contract/data-owner.ts'
import { refusal } from '../rules/stage.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'

beforeEach(() => needs('POSIX modes'))

/** This process passes for root, and `folder` makes folders of a user. */
async function asRoot() {
  const world = await createWorld()
  const uid = process.getuid?.() || 54_321
  const geteuid = vi.spyOn(process as Required<typeof process>, 'geteuid').mockReturnValue(0)
  onTestFinished(() => geteuid.mockRestore())
  const folder = (path: string) => {
    mkdirSync(path, { recursive: true })
    chownSync(path, uid, -1)
    return path
  }
  return { world, folder, sudo: { SUDO_UID: String(uid) } }
}

test("root is refused on a data directory that a user has used, or would have in the user's home", async () => {
  const { world, folder, sudo } = await asRoot()
  const refused = refusal('BAD_CONFIG', 'without sudo', 'SUBAGENT_DATA_DIR')
  folder(join(world.dataDir, 'run'))
  await expect(world.runtime()).rejects.toMatchObject(refused)
  const env = { ...sudo, SUBAGENT_DATA_DIR: join(folder(world.home), '.local/share/subagent-mcp') }
  await expect(world.runtime({ env })).rejects.toMatchObject(refused)
  expect([readdirSync(world.dataDir), readdirSync(world.home)]).toEqual([['run'], ['config.json']])
  expect(() => refuseRootAt(join(world.home, '.codex/config.toml'), sudo)).toThrow('without sudo')
})

test('root may use a volume that another uid owns', async () => {
  const { world, folder } = await asRoot()
  expect(() => refuseRootOn(join(folder(world.dataDir), 'new'), {})).not.toThrow()
  expect(() => refuseRootOn(world.dataDir, {})).not.toThrow()
})
