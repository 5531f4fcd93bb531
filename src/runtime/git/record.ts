// What we know of a clone. It lies beside the git directory, where no child can write.

import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { renameSync } from '../util/busy-files.ts'
import { parseJson } from '../util/lines.ts'
import { withSpare } from '../util/shortage.ts'
import { cloneFolderOf } from './layout.ts'

const cloneRecord = z.object({
  /** The user's git directory, checkout and LFS store, however deep the agent is. */
  repository: z.string(),
  origin: z.string(),
  lfs: z.string(),
  /** False while it is made or removed. It then holds no work. */
  isReady: z.boolean(),
  /** Where we last saw the branch in the user's repository, and where we may have moved it since. */
  published: z.array(z.string()),
  /** Untracked paths that are ours and not the child's work. */
  provided: z.array(z.string()),
  /** What could not be provided. */
  notes: z.array(z.string()),
})
export type CloneRecord = z.infer<typeof cloneRecord>

function fileOf(worktree: string): string {
  return join(cloneFolderOf(worktree), 'clone.json')
}

/** The record of a clone that is being removed. */
function leavingFileOf(worktree: string): string {
  return `${fileOf(worktree)}.leaving`
}

/** Nothing for a linked worktree. Give it only a worktree's path: beside any other, a repository could put such a file. */
export function readRecord(worktree: string): CloneRecord | undefined {
  const file = [fileOf(worktree), leavingFileOf(worktree)].find(existsSync)
  if (file === undefined) return undefined
  const record = cloneRecord.parse(parseJson(withSpare(() => readFileSync(file, 'utf8'))))
  return file === fileOf(worktree) ? record : { ...record, isReady: false }
}

export function writeRecord(worktree: string, record: CloneRecord): void {
  const file = fileOf(worktree)
  withSpare(() => writeFileSync(`${file}.new`, JSON.stringify(record), { flush: true }))
  renameSync(`${file}.new`, file)
}

export function updateRecord(worktree: string, change: (record: CloneRecord) => Partial<CloneRecord>): void {
  const record = readRecord(worktree)
  if (record) writeRecord(worktree, { ...record, ...change(record) })
}

/** By a rename, so that a clone can be removed from a full disk. */
export function markLeaving(worktree: string): void {
  if (existsSync(fileOf(worktree))) renameSync(fileOf(worktree), leavingFileOf(worktree))
}
