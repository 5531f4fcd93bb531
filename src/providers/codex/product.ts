import { join } from 'node:path'
import type { Context } from '../../runtime/contract/settings.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import type { Product } from '../subprocess/program.ts'

export const CODEX: Product = {
  install: 'run "npm install -g @openai/codex@latest"',
  loginVariables: ['CODEX_ACCESS_TOKEN'],
  accountVariables: /^(CODEX_HOME|OPENAI_(BASE_URL|ORGANIZATION|PROJECT))$/,
}

/** Before this, its Linux sandbox runs no command once two files are hidden, as ours always are. */
export const MIN_VERSION = '0.162.0'
export const TESTED_VERSION = '0.177.3'

/** The folder of its login, configuration and threads. */
export function codexHome(env: Context['env']): string {
  return env.CODEX_HOME || join(homeOf(env), '.codex')
}
