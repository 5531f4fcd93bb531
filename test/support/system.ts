import { tmpdir } from 'node:os'
import { join } from 'node:path'

export const WINDOWS = process.platform === 'win32'

/** The variables that this system gives a user whose home is `home`. Only the system's own programs are on the path. */
export function userEnvironment(home: string): Record<string, string> {
  if (!WINDOWS) return { HOME: home, PATH: '/usr/bin:/bin' }
  const system = process.env.SystemRoot as string
  return {
    USERPROFILE: home,
    APPDATA: join(home, 'AppData', 'Roaming'),
    LOCALAPPDATA: join(home, 'AppData', 'Local'),
    Path: `${join(system, 'System32')};${system}`,
    PATHEXT: '.COM;.EXE;.BAT;.CMD',
    SystemRoot: system,
    ComSpec: join(system, 'System32', 'cmd.exe'),
    TEMP: tmpdir(),
    TMP: tmpdir(),
  }
}
