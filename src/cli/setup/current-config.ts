import { locationsOf } from '../../config/locations.ts'
import { claudeSettingsFile, HOST_FILES } from '../../runtime/contract/config-files.ts'
import type { Context, WrittenSettings } from '../../runtime/contract/settings.ts'
import { type Environment, variable } from '../../runtime/util/environment.ts'
import { Draft } from './draft.ts'
import type { Host } from './hosts.ts'
import { jsonc } from './jsonc.ts'
import { entryPath, type ServerCommand } from './server-entry.ts'
import { parseSettings } from './subagent-settings.ts'
import type { Hook } from './wake/hook.ts'
import { HOOKS } from './wake/hooks.ts'

/** The host to set up, and the environment in which setup runs. */
export interface SetupTarget {
  host: Host
  serverCommand: ServerCommand
  env: Environment
  cwd: string
}

/** The files that setup may change, as drafts. */
export interface CurrentConfig {
  hostDraft: Draft
  settingsDraft: Draft
  /** Claude Code's second file, for its permissions and hooks. */
  claudeDraft?: Draft
  /** Absent for a host that cannot be woken. */
  hook?: Hook
  /** The variables that the entry already gives a value. */
  entryVariables: Record<string, string>
  /** The context that the host's server will have, with the changes made to `settingsDraft` so far. */
  context: () => Context & { settings: WrittenSettings }
}

function literalVariables(draft: Draft, host: Host): Record<string, string> {
  const variables = Object.entries(draft.at([...entryPath(host), host.env]) ?? {})
  const isValue = (value: unknown): boolean => typeof value === 'string' && !/^\$|\$\{|\{(env|file):/.test(value)
  return Object.fromEntries(variables.filter(([, value]) => isValue(value)))
}

/** A host may withhold the variables that moved our folders, and its server would then use another store. */
export function movedLocations({
  dataDir,
  settingsFile,
  env,
}: Pick<Context, 'dataDir' | 'settingsFile' | 'env'>): Record<string, string> {
  const defaults = locationsOf({ HOME: env.HOME, USERPROFILE: env.USERPROFILE })
  return {
    ...(dataDir !== defaults.dataDir && { SUBAGENT_DATA_DIR: dataDir }),
    ...(settingsFile !== defaults.settingsFile && { SUBAGENT_CONFIG: settingsFile }),
  }
}

export function readCurrentConfig({ host, serverCommand, env: shellEnv, cwd }: SetupTarget): CurrentConfig {
  const hostDraft = new Draft(HOST_FILES[host.name].main(shellEnv), host.format)
  const entryVariables = literalVariables(hostDraft, host)
  const env = Object.fromEntries(
    Object.entries({ ...shellEnv, ...entryVariables }).map(([name, value = '']) => [name, value]),
  )
  const { dataDir, settingsFile } = locationsOf(env, cwd)
  const settingsDraft = new Draft(settingsFile, jsonc)
  const context: CurrentConfig['context'] = () => {
    const own = parseSettings(settingsDraft)
    const settings = { ...own, model: variable(env, 'SUBAGENT_MODEL') ?? own.model }
    return { server: 'setup', workspace: cwd, dataDir, env, settings, settingsFile, depth: 0, notes: [] }
  }
  const claudeDraft = host.hasClaudeSettings ? new Draft(claudeSettingsFile(shellEnv), jsonc) : undefined
  const isDataDirMoved = 'SUBAGENT_DATA_DIR' in movedLocations({ dataDir, settingsFile, env })
  const hooksDraft = claudeDraft ?? hostDraft
  const hook = HOOKS[host.name]?.({ serverCommand, hostDraft, hooksDraft, dataDir, isDataDirMoved })
  return { hostDraft, settingsDraft, claudeDraft, hook, entryVariables, context }
}
