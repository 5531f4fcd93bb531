import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { identityOf } from '../../src/runtime/util/folder-identity.ts'
import { holdFolder } from '../../src/runtime/util/held-folder.ts'

const device = vi.hoisted(() => ({ shift: 0n }))

vi.mock('node:fs', async (original) => {
  const fs = await original<typeof import('node:fs')>()
  const statSync = (path: string) => {
    const stats = fs.statSync(path, { bigint: true })
    return Object.assign(stats, { dev: stats.dev + device.shift })
  }
  return { ...fs, statSync }
})

test('a folder is the same one when its path shows another device number', () => {
  const folder = realpathSync.native(mkdtempSync(join(tmpdir(), 'devices-')))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const before = identityOf(folder)
  device.shift = 1n
  const held = holdFolder(folder)
  onTestFinished(() => held.release())
  expect([identityOf(folder), held.fate()]).toEqual([before, undefined])
})
