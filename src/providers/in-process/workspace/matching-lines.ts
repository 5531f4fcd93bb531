// Runs one search of grep, and keeps the lines that the child may read and that fit in a result.

import type { FileHandle } from 'node:fs/promises'
import { join } from 'node:path'
import PQueue from 'p-queue'
import { isShortage } from '../../../runtime/util/errno.ts'
import { room } from '../../../runtime/util/room.ts'
import type { ToolContext } from './define.ts'
import { openFile } from './files.ts'
import { CAN_PIN } from './pinned.ts'
import { pathOfDescriptor, type RipgrepSearch, ripgrep } from './ripgrep.ts'

const MAX_MATCHES = 200
const FLAGS = [
  '--line-number',
  '--with-filename',
  '--no-heading',
  '--no-context-separator',
  '--crlf',
  '--max-columns=300',
  '--max-columns-preview',
]
const LINE = /^([^\0]*)\0(\d+)([:-])(.*?)\r?$/s
const BINARY = /^(.*): (?:binary file matches|WARNING: stopped searching binary file)/s

export interface LineSearch extends Pick<RipgrepSearch, 'folder' | 'file' | 'flags'> {
  /** One row for each file, with only its name. */
  filesOnly: boolean
  maxChars: number
  /** The most matches, if fewer than usual. */
  limit?: number
}

interface Line {
  file: string
  /** 0 for a binary file. */
  number: number
  /** As the model sees it. */
  row: string
}

interface Opened {
  path: string
  file: FileHandle
}

export interface Found {
  /** In the order of their files. */
  lines: Line[]
  isTruncated: boolean
  /** Files that matched, and then could not be opened. */
  unopened: string[]
}

export async function matchingLines(search: LineSearch, call: ToolContext): Promise<Found> {
  const { folder, file, flags, filesOnly } = search
  const command: RipgrepSearch = {
    folder,
    file,
    flags: [...FLAGS, ...flags, ...(filesOnly ? ['--max-count=1'] : [])],
    separator: '\n',
  }
  const found = await collect(ripgrep(command, call), (name) => join(folder, name), search, call)
  if (!CAN_PIN || found.lines.length === 0) return found

  // Ripgrep would follow a link that a command swaps in during its walk, and so could show a file that the child may
  // not read. So the search is repeated on the matching files, which we open ourselves.
  const paths = [...new Set(found.lines.map((line) => line.file))]
  const unopened: string[] = []
  const names = new Map<string, string>()
  async function* inBatches(): AsyncGenerator<string> {
    while (paths.length > 0) {
      const opened = await openAll(paths.splice(0, room.batch), unopened)
      try {
        for (const [index, { path }] of opened.entries()) names.set(pathOfDescriptor(index), path)
        if (opened.length > 0) yield* ripgrep({ ...command, descriptors: opened.map((each) => each.file.fd) }, call)
      } finally {
        await closeAll(opened)
      }
    }
  }
  const { lines, isTruncated } = await collect(inBatches(), (name) => names.get(name) ?? name, search, call)
  return { lines, isTruncated: isTruncated || found.isTruncated, unopened }
}

/** Adds those that are gone, or no longer plain files, to `unopened`. */
async function openAll(paths: string[], unopened: string[]): Promise<Opened[]> {
  // While a file is being opened, its folder is open too.
  const queue = new PQueue({ concurrency: 4 })
  const tries = await Promise.allSettled(
    paths.map((path) => queue.add(async () => ({ path, ...(await openFile(path)) }))),
  )
  const opened = tries.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []))
  const shortage = tries
    .flatMap((each): unknown[] => (each.status === 'rejected' ? [each.reason] : []))
    .find(isShortage)
  if (shortage) {
    await closeAll(opened)
    throw shortage
  }
  unopened.push(...paths.filter((_, index) => tries[index]?.status === 'rejected'))
  return opened
}

async function closeAll(opened: Opened[]): Promise<void> {
  await Promise.all(opened.map(({ file }) => file.close()))
}

async function collect(
  output: AsyncIterable<string>,
  fileOf: (name: string) => string,
  { filesOnly, maxChars, limit = MAX_MATCHES }: LineSearch,
  call: ToolContext,
): Promise<Found> {
  const lines: Line[] = []
  let charsLeft = maxChars
  let matches = 0
  let isTruncated = false
  let record = ''
  for await (const printed of output) {
    record += printed
    const [, name, number = '', mark = ':', text] = LINE.exec(record) ?? BINARY.exec(record) ?? []
    // If neither pattern matches, the line break was part of a file's name, and the record goes on.
    record = name === undefined ? `${record}\n` : ''
    if (name === undefined) continue
    const file = fileOf(name)
    if (call.policy.read(file).why || (filesOnly && lines.at(-1)?.file === file)) continue
    const detail = text === undefined ? ': binary data, not shown' : `${mark}${number}${mark}${text}`
    const row = call.show(file) + (filesOnly ? '' : detail)
    // With room for a separator.
    charsLeft -= row.length + 4
    isTruncated = charsLeft < 0 || (mark === ':' && ++matches > Math.min(limit, MAX_MATCHES))
    if (isTruncated) break
    lines.push({ file, number: Number(number), row })
  }
  return { lines: lines.sort((a, b) => Number(a.file > b.file) - Number(a.file < b.file)), isTruncated, unopened: [] }
}
