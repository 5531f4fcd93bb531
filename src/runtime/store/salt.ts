// The secret that salts a log's hashes. No log holds it, so one that is passed on is of no use for guessing passwords.

import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { withSpare } from '../util/shortage.ts'
import { diskRefusal, PRIVATE_FILE, syncDirectory, syncFile } from './durable.ts'

/** Makes it if it is missing, or was left empty by a crash or a full disk. */
export async function saltIn(dataDir: string): Promise<string> {
  const path = join(dataDir, 'salt')
  try {
    const stored = existsSync(path) && withSpare(() => readFileSync(path, 'utf8'))
    const salt = stored || randomBytes(32).toString('hex')
    if (!stored) withSpare(() => writeFileSync(path, salt, { mode: PRIVATE_FILE }))
    // Whoever wrote it may not have got this far.
    await Promise.all([syncFile(path), syncDirectory(dataDir)])
    return salt
  } catch (error) {
    throw diskRefusal(path, error)
  }
}
