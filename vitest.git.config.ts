import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'
import { common, WHOLE_JOBS } from './vitest.config.ts'

export default defineConfig({
  test: { ...common, maxWorkers: Math.min(availableParallelism() + 1, 8), include: WHOLE_JOBS },
})
