import { existsSync, realpathSync } from 'node:fs'
import { join } from 'node:path'
import { programFolders } from '../../src/runtime/util/program-folders.ts'
import type { World } from '../support/world.ts'

/** `via` runs a Node command where the machine seems to have no Node. There, `engine` is the one that it runs on. */
export function hiddenNode(world: World) {
  const engine = world.write(join(world.root, 'engine', 'node'), '')
  const nodes = programFolders(world.env).map((folder) => join(folder, 'node'))
  const hiding = [...new Set(nodes.filter(existsSync).map((node) => realpathSync(node)))]
    .map((node) => `/bin/mount --bind /dev/null '${node}' && `)
    .join('')
  const script = `/bin/mount --bind "$1" "$0" && shift && ${hiding}exec "$0" "$@"`
  return { engine, via: ['/usr/bin/unshare', '--mount', '--map-root-user', '/bin/sh', '-c', script, engine] }
}
