// `run/N.pid` says which process took the lock N. It is never the lock itself, and outlasts a crash.
import { readFileSync, readlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { highestIn } from './lock-files.ts'
import { runDirectoryOf } from './run-directory.ts'

export interface Owner {
  pid: number
  /** False if the id is that of another pid namespace, and here means another process or none. */
  isVisible: boolean
}

function pidNamespace(): string {
  return ifPossible(() => readlinkSync('/proc/self/ns/pid')) ?? ''
}

export function recordOwner(pidFile: string): void {
  try {
    writeFileSync(pidFile, `${process.pid}\n${pidNamespace()}`, { mode: 0o600 })
  } catch (error) {
    // Elsewhere a runtime must start on a full disk too.
    if (process.platform === 'darwin') throw error
  }
}

export function recordedOwner(dataDir: string): Owner | undefined {
  try {
    const directory = runDirectoryOf(dataDir)
    const [pid, namespace = ''] = readFileSync(join(directory, `${highestIn(directory)}.pid`), 'utf8').split('\n')
    return Number(pid) > 0 ? { pid: Number(pid), isVisible: namespace === pidNamespace() } : undefined
  } catch {
    return undefined
  }
}
