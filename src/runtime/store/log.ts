import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readFileSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs'
import { errnoOf, messageOf } from '../contract/errors.ts'
import type { Logged } from '../contract/events.ts'
import { whenFreeSync } from '../util/busy-files.ts'
import { withSpare } from '../util/shortage.ts'
import { diskRefusal, groupCommit, syncFile } from './durable.ts'
import { DamagedLog, decode, encode, unreadable } from './format.ts'

const LINE_BREAK = Buffer.from('\n')

/** Tells one state of a file from another without reading it. */
export function versionOf(stats: Stats): string {
  return `${stats.size}:${stats.mtimeMs}`
}

/**
 * One session's file. Appends are synchronous, so that the runtime decides and records in one step and
 * has no races to guard; only the sync waits. No descriptor stays open between calls.
 */
export class Log {
  private stats: Stats
  /** The bytes and lines of its whole events. The file is longer only while its last line is torn. */
  private length: number
  private count: number
  private endsLine = true
  // What a killed runtime wrote may still be in the page cache.
  private dirty = true
  private synced: Promise<unknown> = Promise.resolve()
  private readonly commit = groupCommit(() => syncFile(this.path))

  constructor(
    readonly path: string,
    count: number,
  ) {
    this.stats = statSync(path)
    this.length = this.stats.size
    this.count = count
  }

  static open(path: string): { log: Log; events: Logged[] } {
    const bytes = readBytes(path)
    const { events, length } = decode(bytes, path)
    const log = new Log(path, events.length)
    log.length = length
    log.endsLine = bytes[length - 1] === LINE_BREAK[0]
    return { log, events }
  }

  get version(): string {
    return versionOf(this.stats)
  }

  isCurrent(): boolean {
    const stats = statSync(this.path, { throwIfNoEntry: false })
    return stats !== undefined && versionOf(stats) === this.version
  }

  read(): Logged[] {
    return decode(readBytes(this.path), this.path).events
  }

  /** All of the events or none. The first one's `seq` states where the caller expects the log to end. */
  append(events: readonly Logged[]): void {
    if (events[0]?.seq !== this.count) throw new Error(`An append to ${this.path} did not expect event ${this.count}`)
    const bytes = this.endsLine ? encode(events) : Buffer.concat([LINE_BREAK, encode(events)])
    try {
      withSpare(() => this.write(bytes))
    } catch (error) {
      if (errnoOf(error) === 'ENOENT') throw new DamagedLog('unavailable', `${this.path} was deleted`)
      throw error instanceof DamagedLog ? error : diskRefusal(this.path, error)
    }
    this.length += bytes.length
    this.count += events.length
    this.endsLine = true
    this.dirty = true
  }

  /** Makes the next `sync` also wait for a directory's sync. */
  dependOn(flush: Promise<unknown>): void {
    this.synced = Promise.all([this.synced, flush])
    this.synced.catch(() => {})
  }

  /** A failure is final: the kernel may have dropped the pages, so a second try would only seem to work. */
  async sync(): Promise<void> {
    if (this.dirty) this.dependOn(this.commit())
    this.dirty = false
    try {
      await this.synced
    } catch (error) {
      throw new DamagedLog('unavailable', `${this.path} could not be synced to disk (${messageOf(error)})`)
    }
  }

  /** A file that was only touched, by a backup tool say, still reads as it did. */
  private checkUnchanged(now: Stats): void {
    if (versionOf(now) === this.version) return
    if (this.read().length !== this.count || now.size !== this.stats.size)
      throw new DamagedLog('corrupt', `${this.path} was changed by another program`)
  }

  private write(bytes: Buffer): void {
    this.cutTornLine()
    try {
      this.change(constants.O_APPEND, (fd) => writeFileSync(fd, bytes))
    } catch (error) {
      this.cutTornLine()
      throw error
    }
  }

  /** It opens the file anew, because Windows cannot shorten one that was opened to append. */
  private cutTornLine(): void {
    if (this.stats.size > this.length) this.change(0, (fd) => ftruncateSync(fd, this.length))
  }

  private change(flags: number, work: (fd: number) => void): void {
    const fd = whenFreeSync(() => openSync(this.path, constants.O_WRONLY | flags))
    try {
      this.checkUnchanged(fstatSync(fd))
      try {
        work(fd)
      } finally {
        this.stats = fstatSync(fd)
      }
    } finally {
      closeSync(fd)
    }
  }
}

function readBytes(path: string): Buffer {
  try {
    return whenFreeSync(() => withSpare(() => readFileSync(path)))
  } catch (error) {
    throw unreadable(path, error)
  }
}
