// What we know about an ACP agent from the name of its command, before it has been started.

import { parse } from 'node:path'
import type { Product } from '../subprocess/program.ts'

interface AcpProduct extends Product {
  /** Matches the model names in agent files that are meant for it. */
  models?: RegExp
  /** Its dialect turns off its own subagents, so our depth limit holds. */
  depthLimit: boolean
}

/** What an agent that works with any vendor is likely to read. */
const accountVariables = /^(XDG_(CONFIG|DATA)_HOME|OPENCODE_CONFIG\w*|AWS_PROFILE|\w+_BASE_URL)$/

const KNOWN = new Map<string, AcpProduct>([
  [
    'gemini',
    {
      install: 'run "npm install -g @google/gemini-cli"',
      loginVariables: ['GOOGLE_APPLICATION_CREDENTIALS'],
      accountVariables: /^(GEMINI_CLI_HOME|GOOGLE_(CLOUD_PROJECT\w*|GENAI_USE_\w+|\w+_BASE_URL))$/,
      models: /^gemini-/,
      depthLimit: true,
    },
  ],
  [
    'opencode',
    { install: 'run "npm install -g opencode-ai"', accountVariables, models: /^[\w.-]+\/./, depthLimit: true },
  ],
])

export function productOf(command = ''): AcpProduct {
  return (
    KNOWN.get(parse(command).name) ?? {
      install: "follow its maker's instructions",
      accountVariables,
      depthLimit: false,
    }
  )
}
