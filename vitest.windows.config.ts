import { defineConfig } from 'vitest/config'
import { common } from './vitest.config.ts'

/** Of `npm test`, which takes eleven minutes under Wine: the lock differs most on Windows. */
const LOCK = 'test/durability/{shared,upgrade}.test.ts'

export default defineConfig({
  test: {
    ...common,
    include: ['test/windows/**/*.test.ts', LOCK],
    maxWorkers: 2,
    isolate: false,
    testTimeout: 300_000,
  },
})
