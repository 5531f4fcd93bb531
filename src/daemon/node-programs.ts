// Which programs may be a Node that can run the bin.
import { join } from 'node:path'
import { variable } from '../runtime/util/environment.ts'
import { programAt, trustedFolders } from '../runtime/util/find-program.ts'
import { isNamedNode } from '../runtime/util/program-folders.ts'

/** On the PATH, and then where installers put it. */
function installedNodes(): string[] {
  const { env } = process
  return (
    trustedFolders({ env, workspace: variable(env, 'SUBAGENT_WORKSPACE') ?? process.cwd() })
      // npx also puts those of the folders above the workspace on the PATH.
      .filter((folder) => !folder.split(/[\\/]/).includes('node_modules'))
      .flatMap((folder) => programAt(join(folder, 'node'), '.exe') ?? [])
  )
}

/**
 * In the order to try. An `execPath` of another name comes last, since an application may open a window. Electron's is
 * never tried: Claude Desktop ignores ELECTRON_RUN_AS_NODE.
 */
export function* nodePrograms(): Generator<string> {
  const own = process.execPath
  if (isNamedNode(own)) yield own
  yield* new Set(installedNodes().filter((program) => program !== own))
  if (!isNamedNode(own) && !process.versions.electron) yield own
}
