#!/usr/bin/env node
import { fileURLToPath } from 'node:url'
import { withCompileCache } from './cli/compile-cache.ts'
import { dataDirOf } from './config/data-dir.ts'
import { RUNTIME_ARGUMENT } from './daemon/entry.ts'

const entry = fileURLToPath(import.meta.url)
const args = process.argv.slice(2)
const [first, runtimeDataDir] = args

// Each role loads only its own code: Codex waits about a second for a server to start.
if (first === undefined) {
  const dataDir = dataDirOf(process.env, process.cwd())
  const { serveStdio } = await withCompileCache(dataDir, () => import('./cli/stdio.ts'))
  await serveStdio(entry)
} else if (first === RUNTIME_ARGUMENT && runtimeDataDir) {
  const { runSharedRuntime } = await withCompileCache(runtimeDataDir, () => import('./cli/shared-runtime.ts'))
  await runSharedRuntime(entry, runtimeDataDir)
} else {
  const { runCli } = await import('./cli/program.ts')
  await runCli(entry, args)
}
