import { appendFileSync, renameSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { ellipsize } from '../runtime/util/text.ts'

const MAX_BYTES = 1024 * 1024

/** The runtime's own log: at most two files of 1 MB. It is given no prompts, answers or environments. */
export function runtimeLogIn(dataDir: string): (entry: unknown) => void {
  const path = join(dataDir, 'runtime.log')
  return (entry) => {
    const text = ellipsize(entry instanceof Error ? (entry.stack ?? entry.message) : String(entry), 4000)
    try {
      // On Windows a viewer that has the log open forbids the rename, but not the new line.
      if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > MAX_BYTES)
        ifPossible(() => renameSync(path, `${path}.1`))
      appendFileSync(path, `${new Date().toISOString()} [${process.pid}] ${text}\n`, { mode: 0o600 })
    } catch {
      // A full disk is reported to callers; there is nowhere left to note it.
    }
  }
}
