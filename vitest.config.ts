import { realpathSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { defineConfig } from 'vitest/config'

const WINDOWS = process.platform === 'win32'
/** The product reports real paths. macOS gives this folder through a link, and Windows may give its short name. */
const temporary = realpathSync.native(tmpdir())

export const common = {
  env: temporary === tmpdir() ? {} : { TMPDIR: temporary, TEMP: temporary },
  setupFiles: WINDOWS ? ['./test/support/wine.ts'] : [],
  // Under Wine, compiling the sources takes longer than most tests.
  experimental: { fsModuleCache: WINDOWS },
  reporters: ['default', './test/support/summary-reporter.ts'],
  // Generous, because no test asserts on time: these only end a hang.
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 30_000, interval: 10 } },
}

/** These replace modules or install hooks on import. The rest share their imports, which is a fifth of the run. */
const MOCKING = ['test/{durability,long-work,models}/**/*.test.ts']
/** Whole jobs on the built program, which start many processes. `npm run test:git` runs them. */
export const WHOLE_JOBS = [
  'test/git/*.test.ts',
  'test/scenario/*.test.ts',
  'test/durability/{crash,releases}.test.ts',
  'test/server/demo.test.ts',
  'test/cli/commands.test.ts',
  'test/shell/work.test.ts',
]
const ELSEWHERE = ['**/node_modules/**', ...WHOLE_JOBS, 'test/real/**', 'test/package/**', 'test/windows/**']

export default defineConfig({
  test: {
    ...common,
    // Most tests spend much of their time waiting for another process.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    projects: [
      { extends: true, test: { name: 'mocking', include: MOCKING, exclude: ELSEWHERE } },
      {
        extends: true,
        test: { name: 'plain', include: ['test/**/*.test.ts'], exclude: [...MOCKING, ...ELSEWHERE], isolate: false },
      },
    ],
  },
})
