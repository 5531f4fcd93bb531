import { defineConfig } from 'vitest/config'
import { common } from './vitest.config.ts'

export default defineConfig({
  test: {
    ...common,
    include: ['test/real/**/*.test.ts'],
    // One real program can take 650 MB and several seconds of a core.
    maxWorkers: 2,
    testTimeout: 180_000,
    expect: { poll: { timeout: 90_000, interval: 50 } },
  },
})
