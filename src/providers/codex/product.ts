import type { Product } from '../subprocess/program.ts'

export const CODEX: Product = {
  install: 'run "npm install -g @openai/codex@latest"',
  loginVariables: ['CODEX_ACCESS_TOKEN'],
  accountVariables: /^(CODEX_HOME|OPENAI_(BASE_URL|ORGANIZATION|PROJECT))$/,
}

/** Before this, its Linux sandbox runs no command once two files are hidden, as ours always are. */
export const MIN_VERSION = '0.162.0'
export const TESTED_VERSION = '0.177.3'
