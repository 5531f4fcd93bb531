import { ceilingNow } from './config/context.ts'
import { namedAgent, namedAgents, namesInAgentFiles } from './config/named-agents.ts'
import { type Daemon, type DaemonOptions, startDaemon } from './daemon/daemon.ts'
import { runtimeDirOf } from './daemon/no-sockets.ts'
import { defaultProvider, externalKinds } from './providers/external.ts'
import { inProcessProviders } from './providers/in-process/providers.ts'
import { sandboxes } from './providers/sandboxes.ts'
import { Runtime } from './runtime/runtime.ts'
import { Store } from './runtime/store/store.ts'
import { childTools, reportSetup, toolNames } from './tools/child.ts'
import { createChildToolServer } from './tools/mcp/child-tool-server.ts'

/** A runtime on the real store, providers and tools, recovered and ready. */
export async function composeRuntime(
  dataDir: string,
  warn: (error: unknown) => void,
  graceMs?: number,
  isTaken?: () => boolean,
): Promise<Runtime> {
  const runtime = new Runtime(new Store(dataDir, isTaken), {
    childTools: (child, sandbox) => childTools(child, sandbox, namesInAgentFiles),
    toolNames,
    warn,
    namedAgents,
    namedAgent,
    defaultProvider,
    ceilingNow,
    sandboxes,
  })
  for (const provider of inProcessProviders()) runtime.registry.register(provider)
  for (const kind of externalKinds(createChildToolServer())) runtime.registry.registerKind(kind)
  runtime.setups.register(reportSetup)
  await runtime.recover(graceMs)
  return runtime
}

/** The same behind the data directory's lock and socket. Undefined if another process has them. */
export async function startRuntime(
  options: Omit<DaemonOptions<Runtime>, 'open'>,
): Promise<Daemon<Runtime> | undefined> {
  const dataDir = await runtimeDirOf(options.dataDir)
  return startDaemon({
    ...options,
    dataDir,
    open: (warn, isTaken) => composeRuntime(dataDir, warn, undefined, isTaken),
  })
}
