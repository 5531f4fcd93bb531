// Collects the writes that a sandboxed command attempts, as the sandbox reports them over a socket.

import { once } from 'node:events'
import { createServer } from 'node:net'
import { basename, dirname, join } from 'node:path'
import * as z from 'zod'
import { withTimeout } from '../../../runtime/util/in-time.ts'
import { onLines, parseJson } from '../../../runtime/util/lines.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import { realPathOf } from '../../real-path.ts'
import { listenIfAllowed } from './listen.ts'

/** Used to attribute changes and to report refusals, never to enforce anything: a process can mislead the reporter. */
export interface Writes {
  /** The real paths that it tried to write, other than those in `createdFolders`. */
  paths: Set<string>
  /** The folders that it tried to create. */
  createdFolders: Set<string>
  /** The source and the target of each rename. A rename also moves everything below them. */
  moved: Set<string>
  /**
   * The record is incomplete: it wrote through a link that was gone before we could follow it, wrote more paths than
   * we keep, or could not report at all.
   */
  isIncomplete: boolean
}

const MAX_PATHS = 200_000
const MAX_LINE_CHARS = 64 * 1024
const DRAIN_MS = 2000
const ACTS_ON_LINK = /^(unlink|rmdir|rename|symlink|link|mkdir|mknod|lchown)/
const GIT_OBJECT = /\/objects\/([\da-f]{2}|pack)\/[^/]+$/

const event = z.object({ syscall: z.string(), path: z.string().startsWith('/') })

/** Listens at `socket`. `writes` grows until `finish`, which is to be called once the command has ended. */
export async function observeWrites(
  socket: string,
): Promise<{ writes: Writes; isListening: boolean; finish(): Promise<unknown> }> {
  const writes: Writes = { paths: new Set(), createdFolders: new Set(), moved: new Set(), isIncomplete: false }
  const links = new Set<string>()
  const record = (text: string): void => {
    const { syscall, path: asked } = event.safeParse(parseJson(text)).data ?? {}
    if (syscall === undefined || asked === undefined || /^\/(dev|proc)\//.test(asked)) return
    // Git tries to touch an object that it borrows, and writes a copy if it may not.
    if (syscall.startsWith('utime') && GIT_OBJECT.test(asked)) return
    if (writes.paths.size + writes.createdFolders.size >= MAX_PATHS) {
      writes.isIncomplete = true
      return
    }
    const path = affectedPath(syscall, asked)
    writes.isIncomplete ||= links.size > 0 && isUnderAny(links, ACTS_ON_LINK.test(syscall) ? dirname(path) : path)
    if (syscall.startsWith('symlink')) links.add(path)
    writes[syscall.startsWith('mkdir') ? 'createdFolders' : 'paths'].add(path)
    if (syscall.startsWith('rename')) writes.moved.add(path)
  }
  const server = createServer((reporter) => {
    reporter.on('error', () => {})
    onLines(reporter, { maxChars: () => MAX_LINE_CHARS, line: record, tooLong: () => reporter.destroy() })
  })
  const isListening = await listenIfAllowed(server, socket)
  writes.isIncomplete = !isListening
  let finished: Promise<unknown> | undefined
  return { writes, isListening, finish: () => (finished ??= withTimeout(DRAIN_MS, once(server.close(), 'close'))) }
}

/** Whether `path` or a folder above it is one of `folders`. */
export function isUnderAny(folders: ReadonlySet<string>, path: string): boolean {
  return folders.has(path) || (path !== dirname(path) && isUnderAny(folders, dirname(path)))
}

/** The real path that a system call acts on. Some calls act on a link itself, and not on its target. */
function affectedPath(syscall: string, path: string): string {
  // Resolving fails on a loop of links, or on a link that is removed meanwhile.
  const real = (each: string): string => orElse(each, () => realPathOf(each))
  return ACTS_ON_LINK.test(syscall) ? join(real(dirname(path)), basename(path)) : real(path)
}
