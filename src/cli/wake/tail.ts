import { closeSync, fstatSync, openSync, readSync } from 'node:fs'
import { errnoOf } from '../../runtime/contract/errors.ts'

const NEWLINE = 10
const CHUNK_BYTES = 1024 * 1024

/** Follows a file that others append lines to. */
export class Tail {
  private offset = 0
  private partial: Buffer[] = []

  constructor(readonly file: string) {}

  /** Calls back with each whole line that is new since the last call. A missing file has none. */
  read(onLine: (line: string) => void): void {
    let descriptor: number
    try {
      descriptor = openSync(this.file, 'r')
    } catch (error) {
      if (errnoOf(error) === 'ENOENT') return
      throw error
    }
    try {
      const { size } = fstatSync(descriptor)
      // It was removed, and has been begun again.
      if (size < this.offset) [this.offset, this.partial] = [0, []]
      while (this.offset < size) {
        const room = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - this.offset))
        const length = readSync(descriptor, room, 0, room.length, this.offset)
        if (length === 0) return
        this.offset += length
        this.split(room.subarray(0, length), onLine)
      }
    } finally {
      closeSync(descriptor)
    }
  }

  private split(chunk: Buffer, onLine: (line: string) => void): void {
    let from = 0
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      onLine(Buffer.concat([...this.partial.splice(0), chunk.subarray(from, end)]).toString())
      from = end + 1
    }
    if (from < chunk.length) this.partial.push(chunk.subarray(from))
  }
}
