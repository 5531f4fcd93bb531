// Claude Code and Gemini CLI both keep hooks as `hooks.EVENT[group].hooks[index]`.

import type { Draft } from '../draft.ts'
import { listAt, type ValuePath } from '../value-paths.ts'

export function findHook(draft: Draft, event: string, isOurs: (hook: unknown) => boolean): ValuePath | undefined {
  for (const [group, each] of listAt(draft.value, ['hooks', event]).entries()) {
    const index = listAt(each, ['hooks']).findIndex(isOurs)
    if (index >= 0) return ['hooks', event, group, 'hooks', index]
  }
  return undefined
}

export function removeHook(draft: Draft, path: ValuePath | undefined): void {
  if (path) draft.prune(listAt(draft.value, path.slice(0, -1)).length > 1 ? path : path.slice(0, -2))
}
