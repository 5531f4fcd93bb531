import { isAbsolute, join, resolve } from 'node:path'
import { homeOf } from '../runtime/util/paths.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { type Environment, variable } from './environment.ts'

export interface Locations {
  home: string
  dataDir: string
  settingsFile: string
  runtime: 'shared' | 'embedded'
}

/** Touches no file. Throws `BAD_CONFIG` for a wrong `SUBAGENT_RUNTIME`. */
export function locationsOf(env: Environment, cwd: string = process.cwd()): Locations {
  const home = resolve(cwd, homeOf(env))
  const usual = usualFolders(env, home)
  const pathIn = (name: string, ...fallback: string[]): string =>
    absolutePath(variable(env, name) ?? join(...fallback), cwd, home)
  return {
    home,
    dataDir: pathIn('SUBAGENT_DATA_DIR', usual.data, 'subagent-mcp'),
    settingsFile: pathIn('SUBAGENT_CONFIG', usual.config, 'subagent-mcp', 'config.json'),
    runtime: runtimeOf(env),
  }
}

/** No shell stands between a host's configuration and us, so `~` arrives as it was typed. */
export function absolutePath(path: string, base: string, home: string): string {
  return /^~([\\/]|$)/.test(path) ? resolve(join(home, path.slice(1))) : resolve(base, path)
}

function usualFolders(env: Environment, home: string): { data: string; config: string } {
  const folder = (name: string, fallback: string): string => {
    const given = variable(env, name)
    return given && isAbsolute(given) ? given : join(home, fallback)
  }
  if (process.platform === 'win32') {
    return { data: folder('LOCALAPPDATA', 'AppData/Local'), config: folder('APPDATA', 'AppData/Roaming') }
  }
  const mac = process.platform === 'darwin' ? 'Library/Application Support' : undefined
  return { data: folder('XDG_DATA_HOME', mac ?? '.local/share'), config: folder('XDG_CONFIG_HOME', mac ?? '.config') }
}

function runtimeOf(env: Environment): Locations['runtime'] {
  const given = variable(env, 'SUBAGENT_RUNTIME') ?? 'shared'
  const runtime = given.toLowerCase()
  if (runtime === 'shared' || runtime === 'embedded') return runtime
  throw new Refusal('BAD_CONFIG', `SUBAGENT_RUNTIME is "${given}". Set it to "shared" or "embedded", or unset it.`)
}
