// What we know about an ACP agent from the name of its command, before it has been started.

import { parse } from 'node:path'
import type { Product } from '../subprocess/program.ts'

interface AcpProduct extends Product {
  /** Matches the model names in agent files that are meant for it. */
  models?: RegExp
  /** Its dialect turns off its own subagents, so our depth limit holds. */
  depthLimit: boolean
}

const KNOWN = new Map<string, AcpProduct>([
  [
    'gemini',
    {
      install: 'run "npm install -g @google/gemini-cli"',
      loginVariables: ['GOOGLE_APPLICATION_CREDENTIALS'],
      models: /^gemini-/,
      depthLimit: true,
    },
  ],
  ['opencode', { install: 'run "npm install -g opencode-ai"', models: /^[\w.-]+\/./, depthLimit: true }],
])

export function productOf(command = ''): AcpProduct {
  return KNOWN.get(parse(command).name) ?? { install: "follow its maker's instructions", depthLimit: false }
}
