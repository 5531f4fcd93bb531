import { realpathSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, isAbsolute, relative, sep } from 'node:path'
import { variable } from './environment.ts'

/** Whether `path` is `folder` or lies under it. Give it real paths. */
export function isWithin(folder: string, path: string): boolean {
  const route = relative(folder, path)
  return route !== '..' && !route.startsWith(`..${sep}`) && !isAbsolute(route)
}

/** A path under `top`, spelled as git would. */
export function nameIn(top: string, path: string): string {
  return relative(top, path).split(sep).join('/')
}

/** The real path of a folder. Undefined for anything else. */
export function realFolder(path: string): string | undefined {
  try {
    return statSync(path).isDirectory() ? realpathSync.native(path) : undefined
  } catch {
    return undefined
  }
}

/** The home of whoever has this environment, which need not be the process's own. */
export function homeOf(env: Readonly<Record<string, string | undefined>>): string {
  return variable(env, process.platform === 'win32' ? 'USERPROFILE' : 'HOME') ?? homedir()
}

/** `folder` and every folder above it, nearest first, up to the root of the file system. */
export function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))]
}
