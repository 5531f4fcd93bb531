import { run, runIsolated } from './isolated.js'
import { fetchRipgreps } from './ripgreps.js'
import { installWindows } from './wine/install.js'

// The extension is built where there is no network.
fetchRipgreps()

const chosen = process.argv.some((argument) => argument.startsWith('--config'))
const vitest = ['node_modules/vitest/vitest.mjs', 'run', ...(chosen ? [] : ['--config', 'vitest.windows.config.ts'])]

if (process.platform === 'win32')
  process.exitCode = run(process.execPath, [...vitest, ...process.argv.slice(2)]) ? 0 : 1
else runIsolated([], ['bash', 'scripts/wine/node.sh', ...vitest], { variables: installWindows() })
