import { once } from 'node:events'
import { createServer } from 'node:net'
import { basename, dirname, join } from 'node:path'
import * as z from 'zod'
import { onLines, parseJson } from '../../../runtime/util/lines.ts'
import { orElse } from '../../git-paths.ts'
import { realPathOf } from '../../real-path.ts'
import { within } from '../../subprocess/spawn.ts'

/**
 * The writes that one command's processes tried, as the sandbox reports them. They say whose a change is and
 * what was refused. They enforce nothing: a process can mislead the reporter.
 */
export interface Writes {
  /** Real paths, but for the folders that it only tried to make. */
  paths: Set<string>
  made: Set<string>
  /** Both ends of each rename, which takes along all that is below. */
  moved: Set<string>
  /** We lost track: it wrote through a link that was gone before we could follow it, or more than we keep. */
  isVague: boolean
}

const MAX_PATHS = 200_000
const MAX_LINE_CHARS = 64 * 1024
const DRAIN_MS = 2000
const ACTS_ON_LINK = /^(unlink|rmdir|rename|symlink|link|mkdir|mknod|lchown)/

const event = z.object({ syscall: z.string(), path: z.string().startsWith('/') })

/** Listens at `socket`. Call `finish` once the command has ended. */
export async function observeWrites(socket: string): Promise<{ finish(): Promise<Writes> }> {
  const writes: Writes = { paths: new Set(), made: new Set(), moved: new Set(), isVague: false }
  const links = new Set<string>()
  const note = (text: string): void => {
    const { syscall, path: asked } = event.safeParse(parseJson(text)).data ?? {}
    if (syscall === undefined || asked === undefined || /^\/(dev|proc)\//.test(asked)) return
    if (writes.paths.size + writes.made.size >= MAX_PATHS) {
      writes.isVague = true
      return
    }
    const path = landing(syscall, asked)
    writes.isVague ||= links.size > 0 && liesIn(links, ACTS_ON_LINK.test(syscall) ? dirname(path) : path)
    if (syscall.startsWith('symlink')) links.add(path)
    writes[syscall.startsWith('mkdir') ? 'made' : 'paths'].add(path)
    if (syscall.startsWith('rename')) writes.moved.add(path)
  }
  const server = createServer((reporter) => {
    reporter.on('error', () => {})
    onLines(reporter, { maxChars: () => MAX_LINE_CHARS, line: note, tooLong: () => reporter.destroy() })
  })
  await once(server.listen(socket), 'listening')
  let finished: Promise<Writes> | undefined
  return { finish: () => (finished ??= within(DRAIN_MS, once(server.close(), 'close')).then(() => writes)) }
}

/** Whether `path` or a folder above it is one of `places`. */
export function liesIn(places: ReadonlySet<string>, path: string): boolean {
  return places.has(path) || (path !== dirname(path) && liesIn(places, dirname(path)))
}

function landing(syscall: string, path: string): string {
  // A link can go while it is being followed, and a loop of links leads nowhere.
  const real = (each: string): string => orElse(each, () => realPathOf(each))
  return ACTS_ON_LINK.test(syscall) ? join(real(dirname(path)), basename(path)) : real(path)
}
