#!/usr/bin/env node
import { fileURLToPath } from 'node:url'
import { withCompileCache } from './cli/compile-cache.ts'
import { dataDirOf } from './config/data-dir.ts'
import { RUNNER_ARGUMENT, RUNTIME_ARGUMENT } from './daemon/entry.ts'
import { takeAnswers } from './runtime/contract/extension-form.ts'
import { ORIGIN_COMMAND } from './runtime/contract/origin-names.ts'
import { importKept, keepBuild } from './runtime/util/kept-build.ts'

const entry = fileURLToPath(import.meta.url)
const args = process.argv.slice(2)
const [first, runtimeDataDir] = args

// Each role loads only its own code: Codex waits about a second for a server to start.
if (first === undefined) {
  takeAnswers(process.env)
  const dataDir = dataDirOf(process.env, process.cwd())
  const { serveStdio } = await withCompileCache(dataDir, () => import('./cli/stdio.ts'))
  await serveStdio(entry)
} else if (first === RUNTIME_ARGUMENT && runtimeDataDir) {
  // Servers of release 0.1.0 launch the install's bin. The cache goes with the copy, whose paths it is keyed by.
  const kept = keepBuild(runtimeDataDir)
  const { runSharedRuntime } = await withCompileCache(kept.copy ?? runtimeDataDir, () =>
    importKept('shared-runtime.js', () => import('./cli/shared-runtime.ts')),
  )
  await runSharedRuntime(kept.entry, runtimeDataDir)
} else if (first === RUNNER_ARGUMENT && runtimeDataDir) {
  const { copy } = keepBuild(runtimeDataDir)
  const { runRunner } = await withCompileCache(copy ?? runtimeDataDir, () => import('./cli/runner.ts'))
  runRunner(entry, runtimeDataDir, args[2])
} else if (first === ORIGIN_COMMAND) {
  const { addOrigin } = await import('./cli/origin.ts')
  await addOrigin()
} else {
  const { runCli } = await import('./cli/program.ts')
  await runCli(entry, args)
}
