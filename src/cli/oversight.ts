import { locationsOf } from '../config/locations.ts'
import { findWorkspace } from '../config/workspace.ts'
import { releaseOf } from '../daemon/entry.ts'
import type { Service } from '../runtime/contract/api.ts'
import { bareContext } from './bare-context.ts'

/** Starting, sending and waiting are left out: each can make an agent the caller's, to run on the caller's settings. */
export type Oversight = Pick<Service, 'list' | 'survey' | 'read' | 'events' | 'collect' | 'interrupt' | 'remove'>

/** Acts as the root without reading the settings, so that a broken file or plugin keeps nobody from their agents. */
export async function oversee(entry: string, act: (service: Oversight) => Promise<void>): Promise<void> {
  const { env } = process
  const { workspace } = await findWorkspace(env, process.cwd())
  const context = bareContext({ ...locationsOf(env), workspace, env })
  const { reachRuntime } = await import('./reach.ts')
  const reach = reachRuntime(entry, releaseOf(entry), async () => context)
  try {
    await act(reach.service)
  } finally {
    await reach.close()
  }
}
