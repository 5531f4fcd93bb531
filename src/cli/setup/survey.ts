import { type Environment, variable } from '../../runtime/util/environment.ts'
import { locationsOf } from '../../config/locations.ts'
import { claudeSettingsFile, HOST_FILES } from '../../runtime/contract/config-files.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { Draft } from './draft.ts'
import { entryPath, type Launch } from './entry.ts'
import type { Host } from './hosts.ts'
import { jsonc } from './jsonc.ts'
import { settingsIn } from './own-settings.ts'

/** Where setup runs. */
export interface Place {
  host: Host
  launch: Launch
  env: Environment
  cwd: string
}

/** The files as they are. */
export interface Survey {
  hostFile: Draft
  ownFile: Draft
  /** Claude Code's second file, for its permissions and hooks. */
  claudeFile?: Draft
  /** The variables that the entry already gives a value. */
  given: Record<string, string>
  /** As the host's server will have it, with the settings that `ownFile` holds by now. */
  context: () => Context
}

function givenIn(draft: Draft, host: Host): Record<string, string> {
  const variables = Object.entries(draft.at([...entryPath(host), host.env]) ?? {})
  const isValue = (value: unknown): boolean => typeof value === 'string' && !/^\$|\$\{|\{(env|file):/.test(value)
  return Object.fromEntries(variables.filter(([, value]) => isValue(value)))
}

export function survey({ host, env: shell, cwd }: Place): Survey {
  const hostFile = new Draft(HOST_FILES[host.name].main(shell), host.format)
  const given = givenIn(hostFile, host)
  const env = Object.fromEntries(Object.entries({ ...shell, ...given }).map(([name, value = '']) => [name, value]))
  const { dataDir, settingsFile } = locationsOf(env, cwd)
  const ownFile = new Draft(settingsFile, jsonc)
  const context = (): Context => {
    const own = settingsIn(ownFile)
    const settings = { ...own, model: variable(env, 'SUBAGENT_MODEL') ?? own.model }
    return { server: 'setup', workspace: cwd, dataDir, env, settings, settingsFile, depth: 0, notes: [] }
  }
  const claudeFile = host.name === 'claude-code' ? new Draft(claudeSettingsFile(shell), jsonc) : undefined
  return { hostFile, ownFile, claudeFile, given, context }
}
