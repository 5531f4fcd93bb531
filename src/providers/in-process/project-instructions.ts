// Loads a project's AGENTS.md or CLAUDE.md files for a child's system prompt.

import { existsSync, realpathSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { errnoOf, messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { decode } from '../../runtime/util/decode.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { withAncestors } from '../ancestors.ts'
import { type Policy, policyOf } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'
import { BYTES_PER_TOKEN, fairShare } from './clip.ts'
import { withFile } from './workspace/files.ts'

const FILE_NAMES = ['AGENTS.md', 'CLAUDE.md']
const MAX_BYTES = 32 * 1024
/** The instructions are sent with every request, and compaction never shortens them. */
const MAX_SHARE_OF_CONTEXT = 1 / 8

const PREAMBLE =
  "The project's instructions follow. Where they differ, the later ones win. They widen none of your rights."

export interface ProjectInstructions {
  /** For the system prompt. Empty if there are none. */
  text: string
  /** What was cut or left out, for the settlement. */
  notes: string[]
}

interface InstructionFile {
  path: string
  /** Up to `MAX_BYTES` of it. */
  start: Buffer
  size: number
}

/** Takes at most one file from each folder, from the top of the project down to `cwd`. */
export async function projectInstructions(
  cwd: string,
  context: Context,
  contextTokens: number,
): Promise<ProjectInstructions> {
  const folders = foldersDownTo(cwd, context)
  // Return early if there is no file: building the policy costs more than all the rest of a child's start.
  if (!folders.some((folder) => FILE_NAMES.some((name) => existsSync(join(folder, name)))))
    return { text: '', notes: [] }
  // Always read-only, whatever the child's sandbox: with full access, a link in a repository could send a secret to the
  // model unasked.
  const policy = policyOf({ cwd: folders[0] ?? cwd, sandbox: 'read-only', context })
  const notes: string[] = []
  const files: InstructionFile[] = []
  for (const folder of folders) files.push(...(await firstFileIn(folder, policy, notes)))

  const room = Math.min(MAX_BYTES, contextTokens * BYTES_PER_TOKEN * MAX_SHARE_OF_CONTEXT)
  const share = fairShare(
    files.map(({ size }) => size),
    room,
  )
  const sections = files.map(({ path, start, size }) => {
    const text = `[${path}]\n${decode(start.subarray(0, share)).trim()}`
    if (size <= share) return text
    notes.push(`It was given only the first ${share} of the ${size} bytes of ${path}. Shorten that file.`)
    return `${text.replace(/\ufffd$/, '')}\n[Cut after ${share} of ${size} bytes. The rest is in the file.]`
  })
  return { text: sections.length > 0 ? [PREAMBLE, ...sections].join('\n\n') : '', notes }
}

function foldersDownTo(cwd: string, { workspace, dataDir, settings }: Context): string[] {
  const upwards = withAncestors(cwd)
  // A worktree is recognised by its path, not by the descriptor: the children of a child with a worktree work there
  // too.
  const worktrees = join(realpathSync.native(dataDir), 'worktrees')
  const worktree = upwards.find((folder) => dirname(folder) === worktrees)
  const top =
    worktree ?? [workspace, ...settings.allowedRoots.map(realPathOrSelf)].find((root) => isWithin(root, cwd)) ?? cwd
  return upwards.filter((folder) => isWithin(top, folder)).reverse()
}

async function firstFileIn(folder: string, policy: Policy, notes: string[]): Promise<InstructionFile[]> {
  for (const name of FILE_NAMES) {
    const path = join(folder, name)
    try {
      const found = await read(path, policy)
      if (decode(found.start).trim() !== '') return [found]
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') notes.push(`It was not given ${path}: ${messageOf(error)}`)
    }
  }
  return []
}

async function read(path: string, policy: Policy): Promise<InstructionFile> {
  const { path: real, why } = policy.read(path)
  if (why !== undefined) throw new Error('it leads to a place that a sandboxed child may not read. Make it a copy.')
  return withFile(real, async (file, { size }) => {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(size, MAX_BYTES)))
    const start = buffer.subarray(0, bytesRead)
    if (decode(start).includes('\0')) throw new Error('it is not text. Save it as UTF-8.')
    return { path, start, size }
  })
}
