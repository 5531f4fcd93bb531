import { readdirSync } from 'node:fs'
import { installFromConda, runIsolated } from './isolated.js'

installFromConda('ollama', '0.24.0')
installFromConda('llama.cpp', '9222')

runIsolated(
  readdirSync('test/real/programs').map((name) => `test/real/programs/${name}`),
  ['node', 'node_modules/vitest/vitest.mjs', 'run', '--config', 'vitest.real.config.ts'],
  { variables: { SUBAGENT_TEST_JOB: process.env.SUBAGENT_TEST_JOB } },
)
