import type { Product } from '../subprocess/program.ts'

export const DSH: Product = {
  install: 'run "npm install -g @deepseek-ai/dsh" on Node 24 (0.1.0-rc.8 needs the pins named in docs/providers.md)',
  accountVariables: /^(DSH_HOME|DEEPSEEK_BASE_URL)$/,
}
