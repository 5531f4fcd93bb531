import { isAbsolute, join } from 'node:path'
import { type Environment, variable } from './environment.ts'

/** Where this operating system has applications keep a user's data and configuration. */
export function userFolders(env: Environment, home: string): { data: string; config: string } {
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
