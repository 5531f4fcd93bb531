// Apart from locations.ts, which loads zod: the bin needs this before its compile cache is on.
import { join, resolve } from 'node:path'
import { defaultLocations } from '../runtime/contract/config-files.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { withDriveLetter, withoutLongPrefix } from '../runtime/util/path-spellings.ts'
import { homeOf } from '../runtime/util/paths.ts'

export function dataDirOf(env: Environment, cwd: string): string {
  const home = resolve(cwd, homeOf(env))
  return absolutePath(variable(env, 'SUBAGENT_DATA_DIR') ?? defaultLocations(env, home).dataDir, cwd, home)
}

/** Expands `~`, since no shell has done so for a value in a host's configuration. */
export function absolutePath(typed: string, base: string, home: string): string {
  // No name on Windows has a quote. Explorer copies a path in two, and PowerShell passes 'C:\a b\' on with one at its end.
  const bare = process.platform === 'win32' ? typed.replace(/^"|"$/g, '') : typed
  const path = withDriveLetter(withoutLongPrefix(bare))
  return /^~([\\/]|$)/.test(path) ? resolve(join(home, path.slice(1))) : resolve(base, path)
}
