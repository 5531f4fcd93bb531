// Tells from the files alone, with no runtime, whether work was left open.
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Logged } from '../contract/events.ts'
import { isAgentId } from '../contract/ids.ts'
import { Store, workspaceKeyOf } from './store.ts'
import { lastEvents, statOf } from './tail.ts'

function beginsOrEndsWork({ type }: Logged): boolean {
  return type === 'settled' || type === 'message' || type === 'landing-asked' || type === 'turn-started'
}

function isUnfinished(log: string, since: number): boolean {
  if (statOf(log).mtimeMs < since) return false
  return lastEvents(log, (events) => events.some(beginsOrEndsWork)).findLast(beginsOrEndsWork)?.type !== 'settled'
}

function unlessUnreadable(look: () => boolean): boolean {
  try {
    return look()
  } catch {
    return false
  }
}

/** Whether an agent is live whose log has grown `since`. Default: in any workspace, at any time. It writes nothing. */
export function hasUnfinishedWork(
  dataDir: string,
  { workspace, since = 0 }: { workspace?: string; since?: number } = {},
): boolean {
  const store = new Store(dataDir)
  return unlessUnreadable(() =>
    readdirSync(join(dataDir, 'open')).some((marker) => {
      const [workspaceKey = '', id = ''] = marker.split('.')
      if (!isAgentId(id) || (workspace !== undefined && workspaceKey !== workspaceKeyOf(workspace))) return false
      return unlessUnreadable(() => isUnfinished(store.pathOf({ workspaceKey, id }), since))
    }),
  )
}
