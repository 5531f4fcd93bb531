// The configuration files that may hold an API key. `setup` writes to them, and the path policy hides them from children.
import { existsSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { packageFolders } from '../util/app-package.ts'
import { type Environment, variable } from '../util/environment.ts'
import { homeOf } from '../util/paths.ts'
import { userFolders } from '../util/user-folders.ts'
import { windowsDataDir } from '../util/windows-data-dir.ts'

/** The folder in the data directory where `setup` copies a file before it changes it. */
export const BACKUPS_FOLDER = 'backups'
/** `setup` writes a file under this suffix and then renames it, so a killed run can leave one behind. */
export const TEMPORARY_SUFFIX = '.subagent-new'

export interface HostFiles {
  /** The file that `setup` writes. */
  main(env: Environment): string
  /** The user's other files and folders that hold servers or variables, or copies of them. */
  others(env: Environment): string[]
  /** The same for one project, relative to its folder. */
  project: string[]
}

/** The folder that a variable names, or else a folder in the home. */
function folderOf(env: Environment, name: string, ...inHome: string[]): string {
  return resolve(variable(env, name) ?? join(homeOf(env), ...inHome))
}

function systemFolders(env: Environment): ReturnType<typeof userFolders> {
  return userFolders(env, resolve(homeOf(env)))
}

function pathsIn(folders: (string | undefined)[], names: string[]): string[] {
  return folders.flatMap((folder) => (folder === undefined ? [] : names.map((name) => resolve(folder, name))))
}

function pathsNamedBy(env: Environment, ...variables: string[]): string[] {
  return variables.flatMap((name) => variable(env, name) ?? []).map((path) => resolve(path))
}

/** Claude Code's second file, for permissions, hooks and variables. */
export function claudeSettingsFile(env: Environment): string {
  return join(folderOf(env, 'CLAUDE_CONFIG_DIR', '.claude'), 'settings.json')
}

function opencodeFolder(env: Environment): string {
  return join(folderOf(env, 'XDG_CONFIG_HOME', '.config'), 'opencode')
}

/** The `User` folder of each edition of VS Code, of a portable copy, and of its server on a remote machine. */
function vscodeFolders(env: Environment): string[] {
  return [
    ...pathsIn([systemFolders(env).config, variable(env, 'VSCODE_APPDATA')], ['Code/User', 'Code - Insiders/User']),
    ...pathsIn([variable(env, 'VSCODE_PORTABLE')], ['user-data/User']),
    ...pathsIn([homeOf(env)], ['.vscode-server/data/User', '.vscode-server-insiders/data/User']),
  ]
}

const DESKTOP_FILE = 'claude_desktop_config.json'

/** On Windows the package's private folder comes first, as it does for the app. */
export function claudeDesktopFolders(env: Environment): string[] {
  return pathsIn([packageFolders(env, resolve(homeOf(env)))?.config, systemFolders(env).config], ['Claude'])
}

/** The one that the app reads. A new private file would cover the servers in the other. */
function claudeDesktopFile(env: Environment): string {
  const files = pathsIn(claudeDesktopFolders(env), [DESKTOP_FILE])
  const found = files.find((file) => existsSync(file)) ?? files.find((file) => existsSync(dirname(file)))
  return found ?? join(systemFolders(env).config, 'Claude', DESKTOP_FILE)
}

export const HOST_FILES = {
  'claude-desktop': {
    main: claudeDesktopFile,
    others: (env) => pathsIn(claudeDesktopFolders(env), [DESKTOP_FILE, 'Claude Extensions Settings']),
    project: [],
  },
  'claude-code': {
    main: (env) => join(folderOf(env, 'CLAUDE_CONFIG_DIR'), '.claude.json'),
    others: (env) =>
      pathsIn([dirname(claudeSettingsFile(env))], ['settings.json', 'settings.local.json', '.config.json', 'backups']),
    project: ['.mcp.json', '.claude/settings.json', '.claude/settings.local.json'],
  },
  cursor: {
    main: (env) => join(homeOf(env), '.cursor', 'mcp.json'),
    others: () => [],
    project: ['.cursor/mcp.json'],
  },
  vscode: {
    main: (env) => join(systemFolders(env).config, 'Code', 'User', 'mcp.json'),
    // `History` and `sync` keep earlier versions of the two files.
    others: (env) => pathsIn(vscodeFolders(env), ['mcp.json', 'settings.json', 'profiles', 'History', 'sync']),
    project: ['.vscode/mcp.json', '.vscode/settings.json'],
  },
  codex: {
    main: (env) => join(folderOf(env, 'CODEX_HOME', '.codex'), 'config.toml'),
    others: (env) => pathsIn([folderOf(env, 'CODEX_HOME', '.codex')], ['.env']),
    project: ['.codex/config.toml'],
  },
  gemini: {
    main: (env) => join(folderOf(env, 'GEMINI_CLI_HOME'), '.gemini', 'settings.json'),
    others: (env) => [
      ...pathsIn([folderOf(env, 'GEMINI_CLI_HOME')], ['.gemini/.env']),
      ...pathsNamedBy(env, 'GEMINI_CLI_SYSTEM_SETTINGS_PATH', 'GEMINI_CLI_SYSTEM_DEFAULTS_PATH'),
    ],
    project: ['.gemini/settings.json', '.gemini/.env'],
  },
  opencode: {
    main(env) {
      const json = join(opencodeFolder(env), 'opencode.json')
      return existsSync(`${json}c`) ? `${json}c` : json
    },
    others: (env) => [
      ...pathsIn(
        [opencodeFolder(env), join(homeOf(env), '.opencode'), variable(env, 'OPENCODE_CONFIG_DIR')],
        ['opencode.json', 'opencode.jsonc'],
      ),
      join(opencodeFolder(env), 'config.json'),
      ...pathsNamedBy(env, 'OPENCODE_CONFIG'),
    ],
    project: ['opencode.json', 'opencode.jsonc', '.opencode/opencode.json', '.opencode/opencode.jsonc'],
  },
} satisfies Record<string, HostFiles>

export type HostName = keyof typeof HOST_FILES

/** Where our own files are unless `SUBAGENT_DATA_DIR` and `SUBAGENT_CONFIG` move them. */
export function defaultLocations(env: Environment, home: string): { dataDir: string; settingsFile: string } {
  const { data, config } = userFolders(env, home)
  const usual = { dataDir: join(data, 'subagent-mcp'), settingsFile: join(config, 'subagent-mcp', 'config.json') }
  const packaged = packageFolders(env, home)
  if (!packaged) return usual
  const privateFile = join(packaged.config, 'subagent-mcp', 'config.json')
  return {
    dataDir: windowsDataDir(env, home) ?? usual.dataDir,
    settingsFile: existsSync(privateFile) && !existsSync(usual.settingsFile) ? privateFile : usual.settingsFile,
  }
}
