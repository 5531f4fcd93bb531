import { followFolder, markFolder } from './cli/whereabouts/follow.ts'
import { startRuntime } from './compose.ts'
import { contextFor, type RuntimeOptions } from './config/library-options.ts'
import { runtimeStatus } from './daemon/control.ts'
import { Refusal } from './runtime/contract/errors.ts'
import { libraryOf, type PluginRuntime } from './runtime/library.ts'
import { VERSION } from './runtime/util/version.ts'

export type { RuntimeOptions } from './config/library-options.ts'
export { type ConnectedRuntime, connectRuntime } from './connect.ts'
export type { LandOptions, OpenRequest, Row, SendOptions, Service, Status } from './runtime/contract/api.ts'
export type { Attachment } from './runtime/contract/attachment.ts'
export type { ChildLookup, Forks, Intake, Seed } from './runtime/contract/conversation.ts'
export type { PriceSource } from './runtime/contract/cost.ts'
export { type ErrorCode, Refusal } from './runtime/contract/errors.ts'
export type { ChangedFile, Descriptor, Entry, Fact, Part } from './runtime/contract/events.ts'
export type { AgentId, MessageId, NoticeId } from './runtime/contract/ids.ts'
export type {
  Check,
  Landing,
  LandingOutcome,
  Notice,
  Report,
  RunSummary,
  Settlement,
  StopReason,
  Usage,
} from './runtime/contract/notice.ts'
export type * from './runtime/contract/provider.ts'
export type { Context, Effort, Sandbox, Settings, SettingsInput } from './runtime/contract/settings.ts'
export type { LifecycleEvents } from './runtime/extensions/lifecycle.ts'
export type { PluginRuntime } from './runtime/library.ts'
export type { OwnId, Run, Start, Workflow } from './runtime/library-calls.ts'
export type { CallOptions, WaitOptions } from './runtime/library-waits.ts'
export type { Plugin } from './runtime/plugins.ts'

export interface SubagentRuntime extends PluginRuntime {
  /** Admits nothing new, settles every agent and frees the data directory. May be repeated. */
  close(): Promise<void>
}

/** Runs a runtime in this process. Servers on the same data directory connect to it until it is closed. */
export async function createRuntime(options: RuntimeOptions = {}): Promise<SubagentRuntime> {
  const source = contextFor(options)
  let context = await source()
  const daemon = await startRuntime({
    dataDir: context.dataDir,
    kind: 'library',
    release: { version: VERSION, builtAt: 0 },
  })
  if (!daemon) {
    const status = await runtimeStatus(context.dataDir)
    const owner = status.running ? `the runtime in process ${status.pid}` : 'another runtime'
    throw new Refusal(
      'UNAVAILABLE',
      `${context.dataDir} is in use by ${owner}. Call connectRuntime to share that one. Or pass a dataDir of your own, or run "subagent-mcp runtime stop".`,
    )
  }
  const connection = await daemon.runtime
    .connect(context)
    .catch((error) => daemon.stop().then(() => Promise.reject(error)))
  if (context.depth === 0) await followFolder(connection.service, context).catch((error) => daemon.warn(error))
  let isClosed = false
  const refresh = async (): Promise<void> => {
    // The logs may belong to another runtime by now.
    if (isClosed) throw new Refusal('UNAVAILABLE', 'This runtime is closed. Call createRuntime for a new one.')
    const latest = await source()
    if (latest !== context) await connection.configure(latest)
    context = latest
  }
  const hears = (other: string): boolean => other === context.workspace
  const library = libraryOf(daemon.runtime, { context: () => context, hears, refresh })
  library.on('subagent/start', () => markFolder(context))
  return {
    ...library,
    async close() {
      await daemon.stop()
      isClosed = true
    },
  }
}
