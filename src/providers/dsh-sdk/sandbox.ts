// What DeepSeek Harness's own sandbox withholds from a child. It opens one folder, and has no setting for more.

import type { Launch } from '../../runtime/contract/provider.ts'
import { cloneAround } from '../clone.ts'
import { realPathOrSelf } from '../real-path.ts'

export function sandboxNotes({ descriptor: { cwd }, sandbox, context }: Launch): string[] {
  if (sandbox !== 'workspace-write') return []
  const notes: string[] = []
  if (context.settings.writableRoots.length > 0)
    notes.push('writableRoots does not reach DeepSeek Harness: its sandbox opens its own folder alone.')
  if (cloneAround(cwd, realPathOrSelf(context.dataDir))) {
    notes.push(
      'The sandbox of DeepSeek Harness keeps git read-only, so it cannot commit, merge or rebase. What it changes is committed when it settles.',
    )
  }
  return notes
}
