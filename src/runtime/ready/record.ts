// What a worktree was given. It is kept beside the clone, where no child can write.

import { readFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import { cloneFolderOf } from '../git/layout.ts'
import { makeFolderIn } from '../util/make-folder.ts'
import { orElse } from '../util/shortage.ts'

const record = z.object({
  /** Folders outside the worktree, each with the folder that stands for it inside. */
  moves: z.array(z.object({ from: z.string(), to: z.string() })),
  /** Python's environments, each with the folder whose commands use it. The preferred come first. */
  environments: z.array(z.object({ folder: z.string(), project: z.string() })),
  /** The worktree's own code, where an interpreter without such an environment would import the parent's. */
  pythonPath: z.array(z.string()),
  /** The files that `.worktreeinclude` named. */
  included: z.array(z.string()),
  pnpmStore: z.string().optional(),
})
export type ReadyRecord = z.infer<typeof record>

function fileOf(worktree: string): string {
  return join(cloneFolderOf(worktree), 'ready.json')
}

/** A worktree that release 0.1.0 made has none. */
export function readRecord(worktree: string): ReadyRecord | undefined {
  return orElse(undefined, () => record.parse(JSON.parse(readFileSync(fileOf(worktree), 'utf8'))))
}

export async function writeRecord(worktree: string, value: ReadyRecord): Promise<void> {
  makeFolderIn(dirname(dirname(worktree)), cloneFolderOf(worktree))
  await writeFile(fileOf(worktree), JSON.stringify(value), { flush: true })
}
