import type { Origin } from '../../runtime/contract/origin.ts'
import type { Product } from '../subprocess/program.ts'

export const CLAUDE: Product = {
  install: 'run: npm install -g @anthropic-ai/claude-code',
  loginVariables: ['CLAUDE_CODE_OAUTH_TOKEN', 'ANTHROPIC_CUSTOM_HEADERS'],
  accountVariables:
    /^(CLAUDE_CONFIG_DIR|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)|ANTHROPIC_\w*(BASE_URL|PROJECT_ID|RESOURCE)|AWS_PROFILE)$/,
}

/** An older version cannot take our rules and sandbox on stdin, and exits at its start. */
export const MIN_VERSION = '2.1.327'

/** The id that its model gave the tool call. */
export function callIdOf({ meta }: Origin): string | undefined {
  const id = meta?.['claudecode/toolUseId']
  return typeof id === 'string' ? id : undefined
}
