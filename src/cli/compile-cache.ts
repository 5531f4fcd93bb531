import module from 'node:module'
import { join } from 'node:path'
import { makePrivateFolder } from '../runtime/util/private-folder.ts'

/** Node 20 has neither, and 22.10 has both. */
const { enableCompileCache, flushCompileCache } = module as {
  enableCompileCache?: (directory: string) => unknown
  flushCompileCache?: () => void
}

/**
 * Runs `load` with Node's compile cache, if `parent` exists yet. Whoever can write the cache can run code
 * here, so it is not in Node's default place, the temporary folder, but where no sandboxed child can reach.
 */
export async function withCompileCache<Loaded>(parent: string, load: () => Promise<Loaded>): Promise<Loaded> {
  const directory = join(parent, 'compile-cache')
  if (enableCompileCache && makePrivateFolder(parent, directory)) enableCompileCache(directory)
  const loaded = await load()
  // Node would write it at exit, but hosts often kill their servers.
  flushCompileCache?.()
  return loaded
}
