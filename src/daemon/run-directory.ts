import { hash, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto'
import { existsSync, linkSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { lockedOutByRoot, refuseRootOn } from '../runtime/contract/data-owner.ts'
import { errnoOf, messageOf, Refusal, refusalIn } from '../runtime/contract/errors.ts'
import { fixFor } from '../runtime/contract/system-errors.ts'
import { rmSync } from '../runtime/util/busy-files.ts'

/** From `link`, in a folder where a file has just been made. */
const NO_LINKS = ['EPERM', 'EACCES', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EXDEV']

export function runDirectoryOf(dataDir: string): string {
  return join(dataDir, 'run')
}

export function dataDirRefusal(dataDir: string, error: unknown): Refusal {
  const detail = `The data directory ${dataDir} cannot be used (${messageOf(error)}). ${fixFor(error)}`
  return refusalIn(error) ?? lockedOutByRoot(dataDir) ?? new Refusal('UNAVAILABLE', detail)
}

/** Renames `from` to `to`, unless that name is taken. */
export function claimName(from: string, to: string): boolean {
  try {
    linkSync(from, to)
    return true
  } catch (error) {
    if (errnoOf(error) === 'EEXIST') return false
    if (!NO_LINKS.includes(errnoOf(error) ?? '')) throw error
    throw new Refusal(
      'UNAVAILABLE',
      `The runtime's lock needs a hard link, and none can be made in ${dirname(to)} (${errnoOf(error)}). FAT and many shared folders have none, and a sandbox may deny them. Set SUBAGENT_DATA_DIR to a folder on a local disk that has them, or allow them there.`,
    )
  } finally {
    rmSync(from, { force: true })
  }
}

/**
 * Whoever can read this acts as the root. A sandboxed child cannot, even where it can reach the socket.
 * The first use makes it, and the private directory that holds it.
 */
export function secretOf(dataDir: string): string {
  const directory = runDirectoryOf(dataDir)
  const path = join(directory, 'secret')
  if (!existsSync(path)) {
    refuseRootOn(dataDir)
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    const draft = join(directory, randomUUID())
    try {
      writeFileSync(draft, randomBytes(32).toString('hex'), { mode: 0o600, flush: true })
      claimName(draft, path)
    } finally {
      rmSync(draft, { force: true })
    }
  }
  return readFileSync(path, 'utf8')
}

export function isSameSecret(given: unknown, secret: string | undefined): boolean {
  if (typeof given !== 'string' || !secret) return false
  const digest = (text: string): Buffer => hash('sha256', text, 'buffer')
  return timingSafeEqual(digest(given), digest(secret))
}
