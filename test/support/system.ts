import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import which from 'which'

export const WINDOWS = process.platform === 'win32'
export const MACOS = process.platform === 'darwin'
export const WINE = WINDOWS && 'WINELOADER' in process.env
/** What a process that calls `fetch` must load under Wine. */
export const NO_KEEP_ALIVE = new URL('./no-keep-alive.js', import.meta.url)
/** The variable of programs' folders, as this system spells it. */
export const PATH = WINDOWS ? 'Path' : 'PATH'
export const HOME = WINDOWS ? 'USERPROFILE' : 'HOME'
/** The variables that move a user's configuration and data. */
export const [CONFIG_HOME, DATA_HOME] = WINDOWS ? ['APPDATA', 'LOCALAPPDATA'] : ['XDG_CONFIG_HOME', 'XDG_DATA_HOME']
/** Where applications keep their configuration, below the home. */
export const APPLICATIONS = WINDOWS ? 'AppData/Roaming' : MACOS ? 'Library/Application Support' : '.config'

const SYSTEM_ROOT = process.env.SystemRoot as string
const GIT = WINDOWS ? which.sync('git', { nothrow: true }) : null
/** The system's own programs, and git. */
export const SYSTEM_PATH = WINDOWS
  ? [join(SYSTEM_ROOT, 'System32'), SYSTEM_ROOT, ...(GIT ? [dirname(GIT)] : [])].join(delimiter)
  : '/usr/bin:/bin'

/** A text whose paths have this system's separators, with slashes instead. */
export const slashed = (text: string) => (WINDOWS ? text.replaceAll('\\', '/') : text)

/** The system's path, after these folders. */
export const pathWith = (...folders: string[]) => ({ [PATH]: [...folders, SYSTEM_PATH].join(delimiter) })

/** The variables from which this system's programs learn that the user's home is `home`. */
export function homeVariables(home: string): Record<string, string> {
  // Asked at each call, since a test may imitate another system, which must not lead it to the real home.
  if (process.platform !== 'win32') return { HOME: home }
  return { USERPROFILE: home, APPDATA: join(home, 'AppData/Roaming'), LOCALAPPDATA: join(home, 'AppData/Local') }
}

/** All that a program needs to run for a user whose home is `home`. */
export function userEnvironment(home: string): Record<string, string> {
  const windows = () => ({
    PATHEXT: '.COM;.EXE;.BAT;.CMD',
    SystemRoot: SYSTEM_ROOT,
    ComSpec: join(SYSTEM_ROOT, 'System32/cmd.exe'),
    TEMP: tmpdir(),
    TMP: tmpdir(),
    // Without these, libuv and git would find the real user's home.
    HOMEDRIVE: home.slice(0, 2),
    HOMEPATH: home.slice(2),
  })
  return { ...homeVariables(home), [PATH]: SYSTEM_PATH, ...(WINDOWS && windows()) }
}
