// Finds an installed program by its name or path.

import { delimiter, dirname, isAbsolute, join, resolve } from 'node:path'
import which from 'which'
import type { Context } from '../../runtime/contract/settings.ts'
import { homeOf } from '../../runtime/util/paths.ts'

/** Where installers put programs. A host that was started from a desktop has few of these on its PATH. */
const HOME_FOLDERS = '.local/bin .npm-global/bin .volta/bin .bun/bin .cargo/bin .claude/local .opencode/bin'.split(' ')
const SYSTEM_FOLDERS = ['/opt/homebrew/bin', '/usr/local/bin', '/home/linuxbrew/.linuxbrew/bin']

export interface ProgramSearch {
  path?: string
  /** The folders that were searched. */
  tried: string[]
}

/** Windows spells it `Path`. */
export function pathVariableIn(env: Context['env']): string {
  return (process.platform === 'win32' && Object.keys(env).find((name) => /^path$/i.test(name))) || 'PATH'
}

/** A bare name is looked for on PATH and in the usual folders. A relative path starts at the settings file. */
export function findProgram(
  command: string,
  { env, settingsFile }: Pick<Context, 'env' | 'settingsFile'>,
): ProgramSearch {
  const home = homeOf(env)
  const candidates = /[\\/]/.test(command)
    ? [
        resolve(
          dirname(settingsFile),
          command.replace(/^~(?=[\\/])/, () => home),
        ),
      ]
    : foldersOf(env, home).map((folder) => join(folder, command))
  const tried = candidates.map(dirname)
  for (const candidate of candidates) {
    const path = which.sync(candidate, { nothrow: true, pathExt: env.PATHEXT })
    if (path) return { path, tried }
  }
  return { tried }
}

function foldersOf(env: Context['env'], home: string): string[] {
  const system =
    process.platform === 'win32' ? [join(env.APPDATA ?? join(home, 'AppData/Roaming'), 'npm')] : SYSTEM_FOLDERS
  const all = [
    ...(env[pathVariableIn(env)] ?? '').split(delimiter).map((folder) => folder.replace(/^"(.*)"$/, '$1')),
    ...HOME_FOLDERS.map((folder) => join(home, folder)),
    dirname(process.execPath),
    ...system,
  ]
  // A relative entry would let a repository supply the program.
  return [...new Set(all.filter((folder) => isAbsolute(folder)))]
}
