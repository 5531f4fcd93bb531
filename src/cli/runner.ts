import { rm } from 'node:fs'
import { join } from 'node:path'
import { jobPorts, registerBuiltIns } from '../built-ins.ts'
import { releaseOf } from '../daemon/entry.ts'
import { serveRuntime } from '../daemon/runner/bridge.ts'
import { launchRunner } from '../daemon/runner/launch.ts'
import { processRights } from '../runtime/contract/process-rights.ts'
import type { RunnerApi, RuntimeApi } from '../runtime/engine/remote-runner.ts'
import { serveJobs } from '../runtime/job-server.ts'
import { type Commons, commons } from '../runtime/util/commons.ts'

/** Runs one host's jobs for the runtime. Once that has accepted it, it prints a line or removes the file `waiting`. */
export function runRunner(entry: string, dataDir: string, waiting?: string): void {
  // The process that started this one closes these pipes.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})

  function serve(runtime: RuntimeApi, shared: Commons): RunnerApi {
    Object.assign(commons, shared)
    // One plugin's stray promise is no reason to cut every agent off.
    process.on('unhandledRejection', (error) => runtime.warn(error))
    const api = serveJobs(runtime, jobPorts, registerBuiltIns)
    return { ...api, load: (context, plugins) => (watch(), api.load(context, plugins)) }
  }
  const watch = serveRuntime({
    threadEntry: join(entry, '../runner-thread.js'),
    dataDir,
    hello: { rights: processRights().exact, release: releaseOf(entry) },
    onAccepted: () => (waiting ? rm(waiting, () => {}) : process.stdout.write('{}\n')),
    serve: (verb, given, shared) =>
      verb === 'launch' ? launchRunner(String(given), dataDir) : serve(given as RuntimeApi, shared as Commons),
  })
}
