// Lets the tests of one suite use one runtime, as a user's projects do. Each saves its start, and its probe of a program.

import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { beforeAll } from 'vitest'
import { runtimeStatus, stopRuntime } from '../../src/daemon/control.ts'
import { descendantsOf } from './processes.ts'
import { WINDOWS } from './system.ts'

let shared: { dataDir: string; home: string } | undefined

export const sharedFolders = () => shared

/** The worlds of the enclosing `describe` get one data directory, and one path for their home, which each leaves empty. */
export function shareRuntime() {
  if (WINDOWS) return
  beforeAll(() => {
    const root = realpathSync.native(mkdtempSync(join(tmpdir(), 'sa-')))
    const dataDir = join(root, 'data')
    shared = { dataDir, home: join(root, 'home') }
    return async () => {
      shared = undefined
      await stopRuntime(dataDir)
      rmSync(root, { recursive: true })
    }
  })
}

/** Whether the next test can have this runtime: it is the shared one, and nothing of the last test runs in it. */
export async function isReusable(dataDir: string) {
  if (dataDir !== shared?.dataDir) return false
  const status = await runtimeStatus(dataDir)
  return status.running && status.agents === 0 && descendantsOf(status.pid).length === 0
}
