// Knows the folders in which a desktop host starts its servers when it has no project.
import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { claudeDesktopFolders } from '../runtime/contract/config-files.ts'
import type { Environment } from '../runtime/util/environment.ts'
import { isWithin, realFolder } from '../runtime/util/paths.ts'
import { windowsFolder } from '../runtime/util/program-folders.ts'

const INSTALLED: Partial<Record<NodeJS.Platform, RegExp>> = {
  win32: /^[a-z]:\\(Program Files( \(\w+\))?|WindowsApps)(\\|$)|\\AppData\\Local\\(Programs|AnthropicClaude)(\\|$)/i,
  darwin: /^\/(Applications|System\/Volumes\/Data)$|\.app\/Contents(\/|$)/,
}

/** `folder` is a real path. Nobody means to give a child all of the disk or the home, or a program's own files. */
export function isNoProject(folder: string, env: Environment, home: string): boolean {
  if (folder === dirname(folder) || folder === realFolder(home)) return true
  // Every Electron application has this beside its program, wherever it was unpacked.
  if (INSTALLED[process.platform]?.test(folder) || existsSync(join(folder, 'resources.pak'))) return true
  const system = process.platform === 'win32' ? [windowsFolder()] : []
  const extensions = claudeDesktopFolders(env).map((each) => join(each, 'Claude Extensions'))
  return [...system, ...extensions].some((each) => isWithin(realFolder(each) ?? each, folder))
}
