// Connects a server or a command to the runtime, as the parent of its workspace's agents.
import { contextSource } from '../config/context.ts'
import { namesInAgentFiles } from '../config/named-agents.ts'
import { releaseOf } from '../daemon/entry.ts'
import type { Context, Settings } from '../runtime/contract/settings.ts'
import { connectToRuntime, type RuntimeConnection } from './runtime-connection.ts'

export interface RootConnection extends RuntimeConnection {
  context(): Promise<Context>
  /** Undefined while the settings are invalid. */
  settings(): Settings | undefined
  /** Rejects while the settings are invalid. */
  namesInAgentFiles(): Promise<string[]>
  /** Children go on, unless their runtime is embedded in this process: then they are left for the next one. */
  close(): Promise<void>
}

/** Nothing is read or started until the first call. */
export function connectAsRoot(
  entry: string,
  role: Context['role'] = 'command',
  roots?: () => Promise<string[]>,
): RootConnection {
  const context = contextSource({ env: process.env, cwd: process.cwd(), role, roots })
  const settings = (): Settings | undefined => {
    try {
      return context.peek().settings
    } catch {
      return undefined
    }
  }
  return {
    ...connectToRuntime(releaseOf(entry), context),
    context,
    settings,
    namesInAgentFiles: async () => namesInAgentFiles(context.peek()),
  }
}
