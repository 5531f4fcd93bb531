import { depthOf } from '../config/context.ts'
import { locationsOf } from '../config/locations.ts'
import { findWorkspace } from '../config/workspace.ts'
import { releaseOf } from '../daemon/entry.ts'
import type { Service } from '../runtime/contract/api.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { defaultContext } from './default-context.ts'

/** Without `start`, `send` and `wait`, which could run an agent on this connection's default settings. */
export type AdminService = Pick<
  Service,
  | 'list'
  | 'survey'
  | 'cost'
  | 'read'
  | 'events'
  | 'collect'
  | 'interrupt'
  | 'remove'
  | 'reclaim'
  | 'approvals'
  | 'decide'
  | 'withdraw'
>

/** Connects as the root without reading the settings, so that it works even when that file or a plugin is broken. */
export async function connectAsAdmin(
  entryPoint: string,
): Promise<{ service: AdminService; context: Context; close(): Promise<void> }> {
  const { env } = process
  const { workspace } = await findWorkspace(env, process.cwd())
  // With its true depth, so that a command inside an agent does not pass for the person.
  const context = { ...defaultContext({ ...locationsOf(env), workspace, env }), depth: depthOf(env) }
  const { connectToRuntime } = await import('./runtime-connection.ts')
  return { ...connectToRuntime(releaseOf(entryPoint), async () => context), context }
}

/** For the length of one command. */
export async function asAdmin(entryPoint: string, action: (service: AdminService) => Promise<void>): Promise<void> {
  const admin = await connectAsAdmin(entryPoint)
  try {
    await action(admin.service)
  } finally {
    await admin.close()
  }
}
