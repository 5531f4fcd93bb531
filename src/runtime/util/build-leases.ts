// Who uses which copy of a build, so that the others can be removed.

import { randomUUID } from 'node:crypto'
import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { ifPossible } from './if-possible.ts'

// A lease is a file that its process renews. Its age alone would fail a machine that has slept, and its process id alone
// a host in a container.
const RENEW_MS = 5 * 60_000
const FRESH_MS = 3 * RENEW_MS
/** After this, a process with the lease's id is taken for another. */
const MAX_SLEEP_MS = 30 * 24 * 3_600_000

const LEASE = /^used-by-(\d+)$/

const held = new Set<string>()

/** Keeps `copy` for as long as this process lives, and removes the copies beside it that nothing uses. */
export function holdCopy(copy: string): void {
  // The disk may be full or read-only, and others sweep too.
  const renew = (): void => {
    ifPossible(() => writeFileSync(join(copy, `used-by-${process.pid}`), '', { mode: 0o600 }))
    ifPossible(() => sweep(dirname(copy), copy))
  }
  renew()
  if (!held.has(copy)) setInterval(renew, RENEW_MS).unref()
  held.add(copy)
}

function sweep(builds: string, own: string): void {
  for (const copy of readdirSync(builds).map((name) => join(builds, name))) {
    ifPossible(() => {
      // A draft has no lease yet.
      const isNew = ageOf(copy) < FRESH_MS
      if (pruneLeases(copy) > 0 || isNew || copy === own) return
      void rm(setAside(copy), { recursive: true, force: true }).catch(() => {})
    })
  }
}

/** Frees the name at once, so that nobody finds half a copy under it. No retry: a sweep must not wait for one in use. */
export function setAside(copy: string): string {
  const aside = join(dirname(copy), randomUUID())
  renameSync(copy, aside)
  return aside
}

/** Returns how many still hold. */
function pruneLeases(copy: string): number {
  let count = 0
  for (const name of readdirSync(copy)) {
    const pid = LEASE.exec(name)?.[1]
    if (pid === undefined) continue
    const age = ageOf(join(copy, name))
    // Not `isRunning`: the folder is private, so a process that we may not signal only has the same id.
    if (age < FRESH_MS || (age < MAX_SLEEP_MS && ifPossible(() => process.kill(Number(pid), 0)))) count++
    else rmSync(join(copy, name), { force: true })
  }
  return count
}

const ageOf = (path: string): number => Date.now() - statSync(path).mtimeMs
