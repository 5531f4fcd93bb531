import { resolve } from 'node:path'
import { defaultLocations } from '../runtime/contract/config-files.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { homeOf } from '../runtime/util/paths.ts'
import { absolutePath, dataDirOf } from './data-dir.ts'

export interface Locations {
  home: string
  dataDir: string
  settingsFile: string
  runtime: 'shared' | 'embedded'
}

/** Creates nothing. Throws `BAD_CONFIG` for a wrong `SUBAGENT_RUNTIME`. */
export function locationsOf(env: Environment, cwd: string = process.cwd()): Locations {
  const home = resolve(cwd, homeOf(env))
  return {
    home,
    dataDir: dataDirOf(env, cwd),
    settingsFile: absolutePath(variable(env, 'SUBAGENT_CONFIG') ?? defaultLocations(env, home).settingsFile, cwd, home),
    runtime: runtimeOf(env),
  }
}

function runtimeOf(env: Environment): Locations['runtime'] {
  const given = variable(env, 'SUBAGENT_RUNTIME') ?? 'shared'
  const runtime = given.toLowerCase()
  if (runtime === 'shared' || runtime === 'embedded') return runtime
  throw new Refusal('BAD_CONFIG', `SUBAGENT_RUNTIME is "${given}". Set it to "shared" or "embedded", or unset it.`)
}
