// Holds the data directory's lock for as long as a runtime runs, also if someone deletes its files.

import { existsSync, readFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { acquireLock, isClaimed, type Lock } from './lock.ts'
import { runDirectoryOf, secretOf } from './run-directory.ts'

export class Tenure {
  private lock?: Lock
  private isMending = false
  private isLost = false
  private hasEnded = false
  private wasMarked = false

  constructor(
    private readonly dataDir: string,
    private readonly accept: (socket: Socket) => void,
  ) {}

  /** False if another runtime has the lock. */
  async begin(): Promise<boolean> {
    secretOf(this.dataDir)
    this.lock = await acquireLock(this.dataDir, this.accept)
    return this.lock !== undefined
  }

  end(): void {
    this.hasEnded = true
    this.lock?.release()
  }

  isHeld(): boolean {
    return !this.isLost && (this.lock?.isHeld() ?? false)
  }

  /** A slow `rm -r` takes `run/` long before the rest, so the lock may have been mended in between. */
  isEmptied(): boolean {
    const { isMarked } = this
    this.wasMarked ||= isMarked
    return this.wasMarked && !isMarked
  }

  /** A runtime claims the lock before it reads a log, so writing is safe for as long as nobody else has claimed it. */
  isTaken(): boolean {
    this.isLost ||= !this.isHeld() && (!existsSync(this.dataDir) || isClaimed(this.dataDir))
    return this.isLost
  }

  /** Creates nothing. A server that finds no secret makes one. */
  secret(): string | undefined {
    return ifPossible(() => readFileSync(join(runDirectoryOf(this.dataDir), 'secret'), 'utf8'))
  }

  /** Takes a lock that was deleted again, and says what came of it. Nothing while an earlier call is at it. */
  async keep(): Promise<'mended' | 'taken' | 'gone' | undefined> {
    if (this.isMending) return undefined
    if (this.isHeld() && this.isEmptied()) return 'gone'
    if (this.isTaken() || !this.isMarked) return isClaimed(this.dataDir) ? 'taken' : 'gone'
    this.isMending = true
    this.wasMarked = true
    this.lock?.release()
    const isMended = await this.begin().catch(() => false)
    this.isMending = false
    if (this.hasEnded) this.end()
    return isMended ? 'mended' : 'taken'
  }

  /** A data directory that was emptied, or deleted and made again, lacks the store's marker of a run. */
  private get isMarked(): boolean {
    return existsSync(join(this.dataDir, 'running'))
  }
}
