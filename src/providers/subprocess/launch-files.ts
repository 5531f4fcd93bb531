// Short-lived files that pass configuration to an external program at its start.

import { mkdtempSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Context } from '../../runtime/contract/settings.ts'
import { rmSync } from '../../runtime/util/busy-files.ts'
import { makeFolderIn } from '../../runtime/util/make-folder.ts'

/** In the data directory, because a sandboxed child may be able to write to the system's temporary folder. */
export function launchFolder({ dataDir }: Context): string {
  const folder = join(dataDir, 'launch')
  makeFolderIn(dataDir, folder)
  return folder
}

/** Calls `start` with a function that writes a file and returns its path. The files are removed when `start` ends. */
export async function withLaunchFiles<Result>(
  context: Context,
  start: (write: (name: string, text: string) => string) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(launchFolder(context), 'start-'))
  try {
    return await start((name, text) => {
      writeFileSync(join(folder, name), text, { mode: 0o600 })
      return join(folder, name)
    })
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}
