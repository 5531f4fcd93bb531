// Connects a server or a command to the runtime, as the parent of its workspace's agents.
import { contextSource, depthOf } from '../config/context.ts'
import { locationsOf } from '../config/locations.ts'
import { namesInAgentFiles } from '../config/named-agents.ts'
import type { Workspace } from '../config/workspace.ts'
import { releaseOf } from '../daemon/entry.ts'
import type { Service } from '../runtime/contract/api.ts'
import type { Context, Settings } from '../runtime/contract/settings.ts'
import { defaultContext } from './default-context.ts'
import { connectToRuntime, type RuntimeConnection } from './runtime-connection.ts'

export interface RootConnection extends RuntimeConnection {
  context(): Promise<Context>
  /** Undefined while the settings are invalid. */
  settings(): Settings | undefined
  /** Rejects while the settings are invalid. */
  namesInAgentFiles(): Promise<string[]>
  /** Works while the settings are invalid. */
  workspace(): Promise<Workspace>
  /** A second connection, which reads no settings and owns no agent. It must give none work. */
  admin(): Promise<Service>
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
  const release = releaseOf(entry)
  const own = connectToRuntime(release, context)
  let admin: RuntimeConnection | undefined
  return {
    ...own,
    workspace: context.workspace,
    async admin() {
      const [{ workspace }, { env }] = [await context.workspace(), process]
      if (admin) return admin.service
      const bare = { ...defaultContext({ ...locationsOf(env), workspace, env }), depth: depthOf(env) }
      return (admin = connectToRuntime(release, async () => bare)).service
    },
    async close() {
      await Promise.all([own.close(), admin?.close()])
    },
    context,
    settings,
    namesInAgentFiles: async () => namesInAgentFiles(context.peek()),
  }
}
