import type { Product } from '../subprocess/program.ts'

export const CLAUDE: Product = {
  install: 'run: npm install -g @anthropic-ai/claude-code',
  loginVariables: ['CLAUDE_CODE_OAUTH_TOKEN', 'ANTHROPIC_CUSTOM_HEADERS'],
}

/** An older version cannot take our rules and sandbox on stdin, and exits at its start. */
export const MIN_VERSION = '2.1.327'
