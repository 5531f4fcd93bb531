import { mkdirSync, statSync } from 'node:fs'
import module from 'node:module'
import { join } from 'node:path'

/** Node 20 has neither, and 22.10 has both. */
const { enableCompileCache, flushCompileCache } = module as {
  enableCompileCache?: (directory: string) => unknown
  flushCompileCache?: () => void
}

/**
 * Runs `load` with Node's compile cache, if the data directory exists yet. Whoever can write the cache can run code
 * here, so it is not in Node's default place, the temporary folder, but where no sandboxed child can reach.
 */
export async function withCompileCache<Loaded>(dataDir: string, load: () => Promise<Loaded>): Promise<Loaded> {
  const directory = join(dataDir, 'compile-cache')
  if (enableCompileCache && makePrivateFolder(dataDir, directory)) enableCompileCache(directory)
  const loaded = await load()
  // Node would write it at exit, but hosts often kill their servers.
  flushCompileCache?.()
  return loaded
}

function makePrivateFolder(parent: string, folder: string): boolean {
  try {
    if (!onlyWeCanWrite(parent)) return false
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    return onlyWeCanWrite(folder)
  } catch {
    // The first call makes a missing data directory, or says what is wrong with it.
    return false
  }
}

function onlyWeCanWrite(folder: string): boolean {
  const { uid, mode } = statSync(folder)
  // Windows shows neither; there the default data directory is the user's own.
  return process.platform === 'win32' || (uid === process.getuid?.() && (mode & 0o022) === 0)
}
