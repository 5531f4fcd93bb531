// The folders in which programs are looked for: the PATH, and those that a desktop app's PATH lacks.

import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path'
import { type Environment, variable } from './environment.ts'
import { homeOf } from './paths.ts'
import { orElse } from './shortage.ts'

const IN_HOME = '.local/bin .npm-global/bin .bun/bin .cargo/bin .claude/local .opencode/bin'.split(' ')
/** Homebrew on each processor and system, MacPorts, and Go's installer. */
const IN_SYSTEM = '/opt/homebrew/bin /usr/local/bin /home/linuxbrew/.linuxbrew/bin /opt/local/bin /usr/local/go/bin'

/** `process.execPath` may be an application with Node inside, which opens a window when it is given a script. */
export function isNamedNode(program: string): boolean {
  return /^node(js)?[-\d.]*(\.exe)?$/i.test(basename(program))
}

export function windowsFolder(): string {
  return variable(process.env, 'SystemRoot') ?? 'C:\\Windows'
}

/** A relative or empty entry means the current folder, which may be a repository. On Windows so may `\bin` or `C:bin`. */
function isFullPath(folder: string): boolean {
  return isAbsolute(folder) && (delimiter === ':' || /^([a-z]:|[\\/]{2})/i.test(folder))
}

/** The entries of the PATH that mean the same in every folder. */
export function pathFolders(env: Environment): string[] {
  const system = process.platform === 'win32' ? join(windowsFolder(), 'System32') : '/usr/bin:/bin'
  const entries = (variable(env, 'PATH') ?? system).split(delimiter)
  return entries.map((entry) => entry.replace(/^"(.*)"$/, '$1')).filter(isFullPath)
}

/** Where installers and version managers put programs, whether or not these exist. This process's own Node is first. */
export function usualFolders(env: Environment): string[] {
  const home = homeOf(env)
  const at = (name: string, fallback: string): string => variable(env, name) ?? join(home, fallback)
  const own = isNamedNode(process.execPath) ? [dirname(process.execPath)] : []
  const system = process.platform === 'win32' ? windowsFolders(env, at) : posixFolders(env, at)
  return [...own, ...IN_HOME.map((folder) => join(home, folder)), ...system].filter(isFullPath)
}

/** The PATH, and after it the usual folders that exist. A child's programs and commands get this as their PATH. */
export function programFolders(env: Environment): string[] {
  return [...new Set([...pathFolders(env), ...usualFolders(env).filter((folder) => existsSync(folder))])]
}

/** The folder that a variable names, or else one in the home. */
type FolderAt = (name: string, fallback: string) => string

function posixFolders(env: Environment, at: FolderAt): string[] {
  const [home, data] = [homeOf(env), at('XDG_DATA_HOME', '.local/share')]
  const [mise, asdf] = [variable(env, 'MISE_DATA_DIR') ?? join(data, 'mise'), at('ASDF_DATA_DIR', '.asdf')]
  const nvm = at('NVM_DIR', '.nvm')
  const fnm = [join(data, 'fnm'), join(home, 'Library/Application Support/fnm'), at('FNM_DIR', '.fnm')]
  return [
    join(at('VOLTA_HOME', '.volta'), 'bin'),
    ...versionIn(join(nvm, 'versions/node'), join(nvm, 'alias/default')),
    ...fnm.map((folder) => join(folder, 'aliases/default/bin')),
    ...[join(mise, 'installs/node'), join(asdf, 'installs/nodejs')].flatMap((folder) => versionIn(folder)),
    variable(env, 'PNPM_HOME') ?? (process.platform === 'darwin' ? join(home, 'Library/pnpm') : join(data, 'pnpm')),
    ...IN_SYSTEM.split(' '),
    // Last, since a shim lets a file in the current folder choose the program.
    ...[mise, asdf].map((folder) => join(folder, 'shims')),
  ]
}

function windowsFolders(env: Environment, at: FolderAt): string[] {
  const [roaming, local] = [at('APPDATA', 'AppData/Roaming'), at('LOCALAPPDATA', 'AppData/Local')]
  const programs = variable(env, 'ProgramFiles') ?? 'C:\\Program Files'
  return [
    join(roaming, 'npm'),
    variable(env, 'PNPM_HOME') ?? join(local, 'pnpm'),
    variable(env, 'NVM_SYMLINK') ?? 'C:\\nvm4w\\nodejs',
    join(variable(env, 'FNM_DIR') ?? join(roaming, 'fnm'), 'aliases/default'),
    ...['Volta/bin', 'mise/shims', 'Microsoft/WinGet/Links', 'Programs/Git/cmd'].map((folder) => join(local, folder)),
    join(at('SCOOP', 'scoop'), 'shims'),
    ...['nodejs', 'Volta', 'Git/cmd'].map((folder) => join(programs, folder)),
  ]
}

/** The `bin` of one installed version: that whose number begins as `aliasFile` says, or else the newest. */
function versionIn(installed: string, aliasFile?: string): string[] {
  if (!existsSync(installed)) return []
  const versions = orElse([], () => readdirSync(installed))
    .filter((name) => /^v?\d/.test(name))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
  const wanted = aliasFile && orElse('', () => readFileSync(aliasFile, 'utf8').trim().replace(/^v/, ''))
  const version = versions.find((each) => `${each}.`.startsWith(`v${wanted}.`)) ?? versions[0]
  return version ? [join(installed, version, 'bin')] : []
}
