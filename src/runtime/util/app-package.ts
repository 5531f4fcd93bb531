// Claude Desktop for Windows is an MSIX package. What it, or any program that it starts, creates at the top of AppData's
// Local or Roaming goes to a private copy of that folder. The app sees the copy laid over the real folder, and other
// programs only the real one. A folder that was there before is shared.

import { join } from 'node:path'
import type { Environment } from './environment.ts'
import { userFolders } from './user-folders.ts'

/** The private copies of `userFolders`, by the paths that lead to them from anywhere. They need not exist. */
export function packageFolders(
  env: Environment,
  home: string,
): { root: string; data: string; config: string } | undefined {
  if (process.platform !== 'win32') return undefined
  const root = join(userFolders(env, home).data, 'Packages', 'Claude_pzs8sxrjxfjjc')
  return { root, data: join(root, 'LocalCache', 'Local'), config: join(root, 'LocalCache', 'Roaming') }
}
