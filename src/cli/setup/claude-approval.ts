// The permission for our tools, in Claude Code's settings.json.

import type { Draft } from './draft.ts'
import { SERVER_NAME } from './hosts.ts'
import { listAt } from './value-paths.ts'

const ALLOW = ['permissions', 'allow']
const RULE = `mcp__${SERVER_NAME}`

export function mergeApproval(draft: Draft, approve: boolean): void {
  if (approve) {
    draft.addToPreview(ALLOW, [RULE])
    return draft.addMissing(ALLOW, [RULE])
  }
  const index = listAt(draft.value, ALLOW).indexOf(RULE)
  if (index >= 0) draft.set([...ALLOW, index], undefined)
}
