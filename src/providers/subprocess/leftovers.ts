// Keeps two programs out of one session. After `kill -9` of the runtime a program lives until its watcher has ended it,
// or for good if that was killed too, and the next runtime can be quicker.

import { hash } from 'node:crypto'
import type { Launch } from '../../runtime/contract/provider.ts'
import { startWatcher, treeMarker } from './watcher.ts'

function treeOf({ id, context }: Launch): string {
  return hash('sha256', `${context.dataDir}\n${id}`).slice(0, 16)
}

/** For the environment of whatever works in this child's session. It is the same under every runtime. */
export function childMarker(launch: Launch): Record<string, string> {
  return treeMarker(treeOf(launch))
}

/** Resolves when nothing with the child's marker runs any more. Call it before the worker starts anything. */
export async function endLeftovers(launch: Launch): Promise<void> {
  if (launch.state) await startWatcher(treeOf(launch)).end()
}
