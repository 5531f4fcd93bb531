import { jobPorts, registerBuiltIns } from './built-ins.ts'
import { ceilingNow } from './config/context.ts'
import { type Daemon, type DaemonOptions, startDaemon } from './daemon/daemon.ts'
import { runtimeDirOf } from './daemon/no-sockets.ts'
import type { RunnerLauncher } from './runtime/contract/runner.ts'
import { Runtime } from './runtime/runtime.ts'
import { Store } from './runtime/store/store.ts'
import { IS_SOURCE } from './runtime/util/build.ts'

/** A runtime on the real store, providers and tools, recovered and ready. */
export async function composeRuntime(
  dataDir: string,
  warn: (error: unknown) => void,
  { graceMs, isTaken, launcher }: { graceMs?: number; isTaken?: () => boolean; launcher?: RunnerLauncher } = {},
): Promise<Runtime> {
  const runtime = new Runtime(new Store(dataDir, isTaken), { ...jobPorts, ceilingNow, warn, launcher })
  registerBuiltIns(runtime)
  await runtime.recover(graceMs)
  return runtime
}

/** The same behind the data directory's lock and socket. Undefined if another process has them. */
export async function startRuntime(
  options: Omit<DaemonOptions<Runtime>, 'open'>,
): Promise<Daemon<Runtime> | undefined> {
  const dataDir = await runtimeDirOf(options.dataDir)
  // What a program registers with the library is in its process alone, and a runner's thread cannot load TypeScript.
  const hasRunners = options.kind !== 'library' && !IS_SOURCE
  return startDaemon({
    ...options,
    dataDir,
    open: (warn, isTaken, launcher) => composeRuntime(dataDir, warn, { isTaken, ...(hasRunners && { launcher }) }),
  })
}
