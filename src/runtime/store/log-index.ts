// Reads a log once, in parts that stall nobody, and remembers where each part of its transcript lies.

import { setImmediate } from 'node:timers/promises'
import type { Diff, Logged, Span } from '../contract/events.ts'
import { fold, sessionOf } from '../session/session.ts'
import type { Session } from '../session/state.ts'
import { renderEvents, renderUnrun, type Unrun } from '../session/views.ts'
import { head } from '../util/text.ts'
import { checkWhole, DamagedLog, decodePart, isOpened } from './format.ts'
import { versionOf } from './log.ts'
import { readLines, statOf } from './tail.ts'

const PART_BYTES = 64 * 1024
const KEEP_MS = 10 * 60_000

/** Whole lines of the log, and what it takes to render them by themselves. */
interface Part {
  offset: number
  bytes: number
  seq: number
  unrun: Unrun
  /** Where its text begins in the transcript, and how long that is. */
  start: number
  chars: number
}

/** A log as far as it has been read. Its session is for reading only. */
export class LogIndex {
  /** That of the last landing that changed a file. */
  landedWork?: { diff: Diff; span?: Span }
  private folded?: Session
  private readonly opening: Logged[] = []
  private readonly parts: Part[] = []
  private readonly unrun: Unrun = new Map()
  private offset = 0
  private seq = 0
  private chars = 0

  constructor(private readonly path: string) {}

  get session(): Session {
    this.folded ??= sessionOf(this.opening.splice(0))
    return this.folded
  }

  get bytes(): number {
    return this.offset
  }

  /** Reads what has been appended. Calls may overlap. Throws a `DamagedLog`. */
  async catchUp(): Promise<this> {
    while (this.readPart()) await setImmediate()
    checkWhole(this.seq, this.path)
    return this
  }

  /** Up to `limit` characters of the transcript from `offset`, and the length of all of it. */
  async transcript(offset: number, limit: number): Promise<{ text: string; length: number }> {
    const { chars } = this
    const last = renderUnrun(this.unrun)
    // Each line is rendered after a line break, and the first of those is not part of the transcript.
    const from = offset + 1
    // One more, to tell whether the cut would split a character.
    const to = from + limit + 1
    let text = ''
    for (const part of this.parts.filter((each) => each.start < to && each.start + each.chars > from)) {
      if (text !== '') await setImmediate()
      text += this.render(part).slice(Math.max(0, from - part.start), to - part.start)
    }
    text += last.slice(Math.max(0, from - chars), Math.max(0, to - chars))
    return { text: head(text, limit), length: Math.max(0, chars + last.length - 1) }
  }

  private render({ offset, bytes, seq, unrun }: Part): string {
    const { read } = readLines(this.path, offset, bytes)
    return renderEvents(decodePart(read.subarray(0, bytes), this.path, seq).events, new Map(unrun))
  }

  /** Returns whether there is more. */
  private readPart(): boolean {
    const { offset, seq, chars: start } = this
    const { lines, read, more } = readLines(this.path, offset, PART_BYTES)
    const { events, length: bytes } = decodePart(more ? lines : read, this.path, seq)
    const unrun = new Map(this.unrun)
    const chars = renderEvents(events, this.unrun).length
    if (chars > 0) this.parts.push({ offset, bytes, seq, unrun, start, chars })
    for (const event of events) this.take(event)
    this.offset += bytes
    this.chars += chars
    return more
  }

  private take(event: Logged): void {
    if (isOpened(this.seq++)) fold(this.session, event)
    else this.opening.push(event)
    if (event.type === 'landing-started' && event.diff.files.length > 0)
      this.landedWork = { diff: event.diff, span: this.session.span }
  }
}

interface Kept {
  index: LogIndex
  inode: number
  size: number
  version: string
  expiry: NodeJS.Timeout
}

/** Keeps the indexes of the long logs that were read lately. */
export class LogIndexes {
  private readonly kept = new Map<string, Kept>()

  /** Throws a `DamagedLog`. */
  async of(path: string): Promise<LogIndex> {
    const index = this.find(path)
    const isNew = index.bytes === 0
    try {
      return await index.catchUp()
    } catch (error) {
      this.forget(path)
      // What follows may not fit only because the file was written anew.
      if (isNew || !(error instanceof DamagedLog)) throw error
      return this.of(path)
    }
  }

  private find(path: string): LogIndex {
    const stats = statOf(path)
    const { ino: inode, size } = stats
    const version = versionOf(stats)
    const before = this.kept.get(path)
    const isSameLog = before?.inode === inode && (before.version === version || before.size < size)
    const index = isSameLog ? before.index : new LogIndex(path)
    this.forget(path)
    if (size <= PART_BYTES) return index
    const expiry = setTimeout(() => this.forget(path), KEEP_MS).unref()
    this.kept.set(path, { index, inode, size, version, expiry })
    return index
  }

  forget(path: string): void {
    clearTimeout(this.kept.get(path)?.expiry)
    this.kept.delete(path)
  }
}
