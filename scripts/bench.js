// Measures what a user gets: the packed file, installed, on Node 24.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { programs, runIsolated } from './isolated.js'

const node = process.version.startsWith('v24.') ? process.execPath : join(programs, 'node24/bin/node')
if (!existsSync(node)) {
  console.error(`The benchmark needs Node 24. Run it with that, or install it as ${node}, as .ci/run does.`)
  process.exit(1)
}

const npm = (...args) => execFileSync('npm', [...args, '--loglevel=error'], { stdio: ['ignore', 'ignore', 'inherit'] })

const prefix = mkdtempSync(join(tmpdir(), 'bench-install-'))
try {
  npm('pack', '--pack-destination', prefix)
  const [tarball] = readdirSync(prefix)
  npm('install', '--global', '--prefix', prefix, '--no-audit', '--no-fund', join(prefix, tarball))
  runIsolated(
    [
      'test/real/programs/claude-code',
      'test/real/programs/codex',
      'test/real/programs/pnpm',
      'bench/peers/codex-mcp-server',
    ],
    ['node', '--import', 'tsx', 'bench/main.ts'],
    { node, variables: { BENCH_SERVER: join(prefix, 'bin/subagent-mcp') } },
  )
} finally {
  rmSync(prefix, { recursive: true, force: true })
}
