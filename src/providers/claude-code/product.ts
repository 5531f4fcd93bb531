import type { Product } from '../subprocess/program.ts'

export const CLAUDE: Product = {
  install: 'run: npm install -g @anthropic-ai/claude-code',
  loginVariables: ['CLAUDE_CODE_OAUTH_TOKEN'],
}

/** An older version silently ignores the sandbox settings that it does not know. */
export const MIN_VERSION = '2.1.358'
