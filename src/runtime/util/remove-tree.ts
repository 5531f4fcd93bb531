import { chmod, readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { rm } from './busy-files.ts'

/** Only folders get a new mode: a file may be a hard link to one of the user's. */
async function openFolders(folder: string): Promise<void> {
  await chmod(folder, 0o700)
  const entries = await readdir(folder, { withFileTypes: true })
  for (const entry of entries) if (entry.isDirectory()) await openFolders(join(folder, entry.name))
}

/** Also where a tool has left read-only folders in it, as Go does. */
export async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 })
  await remove().catch(() =>
    openFolders(path)
      .catch(() => {})
      .then(remove),
  )
}
