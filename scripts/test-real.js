import { readdirSync } from 'node:fs'
import { runIsolated } from './isolated.js'
import { fetchRipgreps } from './ripgreps.js'

// The extension is built where there is no network.
fetchRipgreps()
runIsolated(
  readdirSync('test/real/programs').map((name) => `test/real/programs/${name}`),
  ['node', 'node_modules/vitest/vitest.mjs', 'run', '--config', 'vitest.real.config.ts'],
  {
    fromConda: { ollama: '0.24.0', 'llama.cpp': '9222' },
    variables: { SUBAGENT_TEST_JOB: process.env.SUBAGENT_TEST_JOB },
  },
)
