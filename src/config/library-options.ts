import type { SettingsInput } from '../runtime/contract/settings.ts'
import type { Environment } from '../runtime/util/environment.ts'
import { type ContextSource, contextSource } from './context.ts'

export interface RuntimeOptions {
  /** Default: `SUBAGENT_WORKSPACE`, else the working directory. */
  workspace?: string
  /** Default: `SUBAGENT_DATA_DIR`, else the user's data directory. */
  dataDir?: string
  /** Default: `process.env`. */
  env?: Record<string, string | undefined>
  /** Laid over the settings file and the environment. */
  settings?: SettingsInput
}

export function environmentFor({ workspace, dataDir, env = process.env }: RuntimeOptions): Environment {
  return {
    ...env,
    ...(workspace && { SUBAGENT_WORKSPACE: workspace }),
    ...(dataDir && { SUBAGENT_DATA_DIR: dataDir }),
  }
}

export function contextFor(options: RuntimeOptions): ContextSource {
  return contextSource({ env: environmentFor(options), cwd: process.cwd(), overrides: options.settings })
}
