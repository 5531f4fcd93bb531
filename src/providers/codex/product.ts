import type { Product } from '../subprocess/program.ts'

export const CODEX: Product = {
  install: 'run "npm install -g @openai/codex@latest"',
  loginVariables: ['CODEX_ACCESS_TOKEN'],
}

/** Codex's protocol is experimental, and an older version would silently ignore settings that confine a child. */
export const MIN_VERSION = '0.177.0'
