import { join, resolve } from 'node:path'
import { homeOf } from '../runtime/util/paths.ts'
import { defaultLocations } from '../runtime/contract/config-files.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'

export interface Locations {
  home: string
  dataDir: string
  settingsFile: string
  runtime: 'shared' | 'embedded'
}

/** Touches no file. Throws `BAD_CONFIG` for a wrong `SUBAGENT_RUNTIME`. */
export function locationsOf(env: Environment, cwd: string = process.cwd()): Locations {
  const home = resolve(cwd, homeOf(env))
  const defaults = defaultLocations(env, home)
  const pathIn = (name: string, fallback: string): string => absolutePath(variable(env, name) ?? fallback, cwd, home)
  return {
    home,
    dataDir: pathIn('SUBAGENT_DATA_DIR', defaults.dataDir),
    settingsFile: pathIn('SUBAGENT_CONFIG', defaults.settingsFile),
    runtime: runtimeOf(env),
  }
}

/** Expands `~`, since no shell has done so for a value in a host's configuration. */
export function absolutePath(path: string, base: string, home: string): string {
  return /^~([\\/]|$)/.test(path) ? resolve(join(home, path.slice(1))) : resolve(base, path)
}

function runtimeOf(env: Environment): Locations['runtime'] {
  const given = variable(env, 'SUBAGENT_RUNTIME') ?? 'shared'
  const runtime = given.toLowerCase()
  if (runtime === 'shared' || runtime === 'embedded') return runtime
  throw new Refusal('BAD_CONFIG', `SUBAGENT_RUNTIME is "${given}". Set it to "shared" or "embedded", or unset it.`)
}
