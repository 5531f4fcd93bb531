// Looks for a text in what an agent was asked and what it answered.
import { closeSync, openSync, readSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { type Event, event } from '../contract/events.ts'
import type { TurnOutcome } from '../contract/notice.ts'
import { isShortage } from '../util/errno.ts'
import { parseJson } from '../util/lines.ts'

/** Read at once. Other callers are served between two reads. */
const CHUNK_BYTES = 256 * 1024
const LINE_BREAK = 0x0a

/** Most of a log is tool calls. Inside a string these quotes would be escaped, so the rest need not be parsed. */
const MARKS = (['message', 'reported', 'settled'] satisfies Event['type'][]).map((type) => Buffer.from(`"${type}"`))

/** What texts are compared as, so that letter case, line breaks and the encoding of an accent do not matter. */
export function searchForm(text: string): string {
  return text.normalize().toLowerCase().replace(/\s+/g, ' ')
}

export function answersIn(turns: readonly Pick<TurnOutcome, 'output' | 'structured'>[]): string[] {
  return turns.flatMap(({ output, structured }) => [output, JSON.stringify(structured) ?? ''])
}

function textsIn(line: Buffer): string[] {
  const logged = event.safeParse(parseJson(line.toString())).data
  if (logged?.type === 'message') return [logged.text]
  if (logged?.type === 'reported') return [logged.notice.output]
  return logged?.type === 'settled' ? answersIn([logged.notice, ...(logged.notice.earlier_turns ?? [])]) : []
}

function* markedLines(lines: Buffer): Generator<Buffer> {
  for (const mark of MARKS) {
    for (let at = lines.indexOf(mark); at !== -1; ) {
      const end = lines.indexOf(LINE_BREAK, at)
      yield lines.subarray(lines.lastIndexOf(LINE_BREAK, at) + 1, end)
      at = lines.indexOf(mark, end)
    }
  }
}

/** A stream would cost four trips to the thread pool for each small log. */
function* chunksOf(path: string): Generator<Buffer> {
  const fd = openSync(path, 'r')
  try {
    for (;;) {
      const buffer = Buffer.allocUnsafe(CHUNK_BYTES)
      const length = readSync(fd, buffer)
      yield buffer.subarray(0, length)
      if (length < CHUNK_BYTES) return
    }
  } finally {
    closeSync(fd)
  }
}

/** `words` are in their search form. A log that cannot be read has none, and hides no other. */
export async function logMentions(path: string, words: string): Promise<boolean> {
  let unfinished: Buffer[] = []
  try {
    for (const chunk of chunksOf(path)) {
      await setImmediate()
      const end = chunk.lastIndexOf(LINE_BREAK) + 1
      if (end > 0) {
        for (const line of markedLines(Buffer.concat([...unfinished, chunk.subarray(0, end)])))
          if (textsIn(line).some((text) => searchForm(text).includes(words))) return true
        unfinished = []
      }
      unfinished.push(chunk.subarray(end))
    }
    return false
  } catch (error) {
    if (isShortage(error)) throw error
    return false
  }
}
