// Reads the start of an instruction file or a skill. Every child's start asks for all of them, so they are kept.

import { lstatSync, type Stats } from 'node:fs'
import { decode } from '../../runtime/util/decode.ts'
import { withFile } from '../in-process/workspace/files.ts'
import { once } from '../memoized.ts'
import { splitHeader } from './header.ts'

export const MAX_BYTES = 64 * 1024
const MAX_KEPT_CHARS = 8 * 1024 * 1024
/** Some file systems keep times this coarsely, so a newer file could change again and keep its version. */
const TICK_MS = 2000

export interface FileStart {
  /** Of up to `MAX_BYTES`, with `\n` between lines. */
  text: string
  /** The bytes of the file beyond those. */
  unread: number
  /** Rejects with the cause if it has a header that cannot be read. */
  split: () => ReturnType<typeof splitHeader>
}

const kept = new Map<string, { version: string; start: FileStart }>()
let keptChars = 0

const versionOf = ({ ino, size, mtimeMs, ctimeMs }: Stats): string => [ino, size, mtimeMs, ctimeMs].join(' ')

/** Checks no rights: the caller must, each time. */
export async function readStart(real: string): Promise<FileStart> {
  const known = kept.get(real)
  if (known && known.version === versionOf(lstatSync(real))) return known.start
  return withFile(real, async (file, stats) => {
    const isSettled = Date.now() - stats.ctimeMs > TICK_MS
    const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(stats.size, MAX_BYTES)))
    const text = decode(buffer.subarray(0, bytesRead)).replace(/\r\n?/g, '\n')
    if (text.includes('\0')) throw new Error('it is not text. Save it as UTF-8.')
    const start = { text, unread: stats.size - bytesRead, split: once(() => splitHeader(text)) }
    if (isSettled) keep(real, versionOf(stats), start)
    return start
  })
}

function keep(real: string, version: string, start: FileStart): void {
  if (keptChars > MAX_KEPT_CHARS) {
    kept.clear()
    keptChars = 0
  }
  kept.set(real, { version, start })
  keptChars += start.text.length
}
