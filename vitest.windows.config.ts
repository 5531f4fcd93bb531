import { defineConfig } from 'vitest/config'
import { common } from './vitest.config.ts'

export default defineConfig({
  test: { ...common, include: ['test/windows/**/*.test.ts'], maxWorkers: 2, isolate: false, testTimeout: 300_000 },
})
