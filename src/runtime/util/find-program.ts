// Turns a program's name into its full path. What we start runs outside any sandbox, so it never comes from a workspace.
// Given a bare name, Windows and the `which` package would each look in the current folder first.

import { realpathSync } from 'node:fs'
import { join } from 'node:path'
import which from 'which'
import type { Environment } from './environment.ts'
import { homeOf, isWithin } from './paths.ts'
import { programFolders, windowsFolder } from './program-folders.ts'
import { orElse } from './shortage.ts'

/** Not the user's PATHEXT, which also lists scripts that only Explorer can open. */
const EXTENSIONS = '.com;.exe;.bat;.cmd'

/** A `Context` is one. */
export interface Searcher {
  env: Environment
  workspace: string
}

export function realPath(path: string): string {
  return orElse(path, () => realpathSync.native(path))
}

/** The program at a full path, to which Windows adds the extension. */
export function programAt(path: string, extensions = EXTENSIONS): string | undefined {
  return which.sync(path, { nothrow: true, pathExt: extensions }) ?? undefined
}

/**
 * Tells which paths are the workspace's. One that holds the home holds the user's own programs too: the path policy keeps
 * children from those.
 */
export function workspaceTest({ env, workspace }: Searcher): (path: string, real?: string) => boolean {
  const [root, home] = [realPath(workspace), realPath(homeOf(env))]
  const holdsHome = isWithin(root, home)
  return (path, real = realPath(path)) => {
    if (holdsHome) return real === root
    // npx also adds the packages of the folders above, such as the top of a monorepo.
    const [, project] = /^(.+?)[\\/]node_modules[\\/]/.exec(real) ?? []
    if (project !== undefined && isWithin(project, root) && !isWithin(project, home)) return true
    return isWithin(root, real) || isWithin(workspace, path)
  }
}

export function isFromWorkspace(path: string, searcher: Searcher): boolean {
  return workspaceTest(searcher)(path)
}

/** `programFolders` without those of the workspace, which npx, direnv or a virtual environment put on the PATH. */
export function trustedFolders(searcher: Searcher): string[] {
  const isTheirs = workspaceTest(searcher)
  return programFolders(searcher.env).filter((folder) => !isTheirs(folder))
}

/** The first program of this name in `folders` that neither lies in the workspace nor links into it. */
export function locateProgram(
  name: string,
  searcher: Searcher,
  folders = programFolders(searcher.env),
): string | undefined {
  for (const folder of folders) {
    const path = programAt(join(folder, name))
    if (path && !isFromWorkspace(folder, searcher) && !isFromWorkspace(path, searcher)) return path
  }
  return undefined
}

/** A program that comes with Windows, such as `taskkill.exe`. */
export function windowsProgram(path: string): string {
  return join(windowsFolder(), 'System32', path)
}
