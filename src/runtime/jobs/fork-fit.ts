// Fits a conversation to a child's context. The user's requests and the latest work stay, and older work gives way.

import type { Attachment } from '../contract/attachment.ts'
import type { Entry } from '../contract/events.ts'
import { fairShare } from '../util/clip.ts'
import { paced } from '../util/paced.ts'
import { type Block, blocksOf, FRAMING_BYTES, passagesOf, SeedWriter, sizesOf } from './fork-blocks.ts'

/** What is left of an old tool result, and the least that is worth keeping of a request. */
const SHORT_BYTES = 600
/** What requests may take when work has to give way too. */
const REQUESTS_SHARE = 0.5
const FILES_SHARE = 0.2
const MAX_FILES = 10
const MAX_FILE_CHARS = 10 * 1024 * 1024
/** The bytes of text that take as many tokens as an image, or as a page of a PDF. */
const PAGE_BYTES = 6000
const PDF_CHARS_PER_PAGE = 50_000

interface Sized {
  block: Block
  sizes: number[]
  /** The most that is kept of each of its texts. Absent while it is left out. */
  limit?: number
}

export interface Fitted {
  entries: Entry[]
  /** What it lacks, as a clause. */
  lacks?: string
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0)

function costOf({ sizes }: Sized, limit: number | undefined): number {
  return limit === undefined ? 0 : sum(sizes.map((size) => FRAMING_BYTES + Math.min(size, limit)))
}

const totalOf = (some: readonly Sized[]): number => sum(some.map((each) => costOf(each, each.limit)))

/** Raises each to `limit` in turn, and stops at the first for which the room is too small. */
function raise(some: readonly Sized[], limit: number, room: number): void {
  let left = room - totalOf(some)
  for (const each of some) {
    if ((each.limit ?? 0) >= limit) continue
    left -= costOf(each, limit) - costOf(each, each.limit)
    if (left < 0) return
    each.limit = limit
  }
}

/** The latest and the first matter most. The longest are cut, so that one pasted log does not push the others out. */
function fitRequests(requests: readonly Sized[], room: number): void {
  const newestFirst = requests.toReversed()
  // Each may be followed by a line for the work that is left out.
  const textRoom = (count: number): number => room - 2 * FRAMING_BYTES * count
  const ranked = [...new Set([...newestFirst.slice(0, 1), ...requests.slice(0, 1), ...newestFirst])]
  let least = 0
  const kept = ranked.filter(({ sizes }, index) => {
    least += Math.min(sum(sizes), SHORT_BYTES)
    return index < 2 || least <= textRoom(index + 1)
  })
  const sizes = kept.flatMap((each) => each.sizes)
  const share = fairShare(sizes, textRoom(kept.length))
  for (const each of kept) each.limit = share
}

/** The latest work is kept nearly whole in half of the room, then as much as fits in short, then more of it whole. */
function fitWork(work: readonly Sized[], room: number): void {
  const newestFirst = work.toReversed()
  const long = Math.max(SHORT_BYTES, Math.floor(room / 8))
  raise(newestFirst, long, room / 2)
  raise(newestFirst, SHORT_BYTES, room)
  const kept = newestFirst.filter(({ limit }) => limit !== undefined)
  raise(kept, long, room)
  raise(kept, Infinity, room)
}

function fitTexts(all: readonly Sized[], room: number): void {
  const whole = (some: readonly Sized[]): number => sum(some.map((each) => costOf(each, Infinity)))
  if (whole(all) <= room) return raise(all, Infinity, room)
  const requests = all.filter(({ block }) => block.kind === 'request')
  const work = all.filter(({ block }) => block.kind !== 'request')
  fitRequests(requests, Math.max(room * REQUESTS_SHARE, room - whole(work)))
  const gaps = FRAMING_BYTES * requests.filter(({ limit }) => limit !== undefined).length
  fitWork(work, room - totalOf(requests) - gaps)
}

function costOfFile({ mediaType, data }: Attachment): number {
  return PAGE_BYTES * (mediaType === 'application/pdf' ? Math.ceil(data.length / PDF_CHARS_PER_PAGE) : 1)
}

const filesIn = (blocks: readonly Block[]): Attachment[] =>
  blocks.flatMap(passagesOf).flatMap(({ files = [] }) => files)

/** The latest that the child can be shown, the user's before those of tools. */
async function chooseFiles(
  blocks: readonly Block[],
  room: number,
  canSee: (file: Attachment) => Promise<boolean>,
): Promise<Attachment[]> {
  const ranked = [...filesIn(blocks), ...filesIn(blocks.filter(({ kind }) => kind === 'request'))].toReversed()
  const chosen: Attachment[] = []
  for (const file of [...new Set(ranked)].slice(0, MAX_FILES)) {
    const withIt = [...chosen, file]
    const fits = sum(withIt.map(costOfFile)) <= room && sum(withIt.map(({ data }) => data.length)) <= MAX_FILE_CHARS
    if (fits && (await canSee(file))) chosen.push(file)
  }
  return chosen
}

function describeLacks(all: readonly Sized[], shownFiles: number): string | undefined {
  const leftOut = all.filter(({ limit }) => limit === undefined)
  const requests = leftOut.filter(({ block }) => block.kind === 'request').length
  const counts: [number, string, string][] = [
    [requests, "of the user's messages", "of the user's messages"],
    [leftOut.length - requests, 'earlier step', 'earlier steps'],
    [
      all.flatMap(({ sizes, limit = Infinity }) => sizes.filter((size) => size > limit)).length,
      'long text in part',
      'long texts in part',
    ],
    [filesIn(all.map(({ block }) => block)).length - shownFiles, 'image or PDF', 'images or PDFs'],
  ]
  return (
    counts.flatMap(([count, one, many]) => (count > 0 ? `${count} ${count === 1 ? one : many}` : [])).join(', ') ||
    undefined
  )
}

/** `room` is in bytes of text. */
export async function fit(
  entries: readonly Entry[],
  room: number,
  canSee: (file: Attachment) => Promise<boolean>,
): Promise<Fitted> {
  const blocks = await blocksOf(entries)
  const files = await chooseFiles(blocks, room * FILES_SHARE, canSee)
  const all: Sized[] = []
  for await (const block of paced(blocks)) all.push({ block, sizes: sizesOf(block) })
  fitTexts(all, room - sum(files.map(costOfFile)))

  const writer = new SeedWriter(new Set(files))
  let gap = 0
  const closeGap = (): void => {
    if (gap > 0) writer.addInput(`[Messages and steps left out here to fit your context: ${gap}]`)
    gap = 0
  }
  for await (const { block, limit } of paced(all)) {
    if (limit === undefined) gap++
    else {
      closeGap()
      writer.add(block, limit)
    }
  }
  closeGap()
  const shownFiles = sum(writer.entries.map((entry) => ('files' in entry && entry.files?.length) || 0))
  return { entries: writer.entries, lacks: describeLacks(all, shownFiles) }
}
