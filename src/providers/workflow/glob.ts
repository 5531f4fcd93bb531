// A script's `glob`: what our loop's tool would find with the same rights, but all of it.

import { relative, sep } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { errnoOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { room } from '../../runtime/util/room.ts'
import { argumentText, type ToolContext, toolContextOf } from '../in-process/workspace/define.ts'
import { filesIn, flagsFor, isFolder, parsePattern } from '../in-process/workspace/file-pattern.ts'
import { locate } from '../in-process/workspace/locate.ts'
import { Mistake } from '../in-process/workspace/mistake.ts'

/** The list is logged, and must fit in the script's memory. */
const MAX_FILES = 100_000
/** The policy looks at each path on disk, so other work gets a turn after this many. */
const BATCH = 200

export interface GlobRequest {
  pattern: string
  path?: string
}

/** Sorted, with forward slashes, and relative to the workflow's folder if they lie in it. Throws a `Refusal`. */
export async function globFiles(request: GlobRequest, launch: Launch, signal: AbortSignal): Promise<string[]> {
  const { descriptor, sandbox, context } = launch
  const { cwd, toolFilter } = descriptor
  if (!allowsTool(toolFilter, 'glob'))
    throw new Refusal('UNAUTHORIZED', "The workflow's caller has no glob tool, so it has none. Pass the paths in args.")
  if (![request.pattern, request.path || '.'].every((text) => argumentText.safeParse(text).success))
    throw new Refusal('INVALID_ARGUMENT', 'A pattern or a path must have 1 to 4,096 characters, and no NUL.')

  let wasDenied = false
  async function search(): Promise<string[]> {
    const remarks = new Set<string>()
    const workspace = { cwd, sandbox, context, grants: launch.grants(), record: () => (wasDenied = true) }
    const found = await matching(request, cwd, toolContextOf('glob', workspace, { signal }, remarks))
    if (remarks.size === 0) return found
    throw new Mistake('Some folders could not be read, so the list would lack files. Give a pattern that avoids them.')
  }
  try {
    return (await room.briefly(search, { signal, files: 0 })).sort()
  } catch (error) {
    if (error instanceof Mistake) throw new Refusal(wasDenied ? 'UNAUTHORIZED' : 'INVALID_ARGUMENT', error.message)
    if (errnoOf(error) !== 'ELOOP') throw error
    throw new Refusal('INVALID_ARGUMENT', 'The path runs through a loop of symbolic links. Use another path.')
  }
}

async function matching({ pattern, path }: GlobRequest, cwd: string, call: ToolContext): Promise<string[]> {
  const root = path ? locate(call, 'read', path).path : undefined
  if (root !== undefined && !isFolder(call, root))
    throw new Mistake(`${call.show(root)} is not a folder. Give a folder, or no path.`)
  const { folder, rest } = parsePattern(call, pattern, root)
  const paths: string[] = []
  if (!isFolder(call, folder)) return paths
  for await (const found of filesIn(folder, flagsFor(rest), call)) {
    paths.push((isWithin(cwd, found) ? relative(cwd, found) : found).replaceAll(sep, '/'))
    if (paths.length > MAX_FILES)
      throw new Refusal('LIMIT_EXCEEDED', `Over ${MAX_FILES} files match. Use a narrower pattern.`)
    if (paths.length % BATCH === 0) await setImmediate()
  }
  return paths
}
