// Edits Claude Code's settings.json: the permission for our tools, and the Stop hook that runs `wake`.

import type { Draft } from './draft.ts'
import { SERVER_NAME } from './hosts.ts'
import { type ServerCommand, setCommandLine, updateCommandLine } from './server-entry.ts'
import { listAt, type ValuePath, valueAt } from './value-paths.ts'

const ALLOW = ['permissions', 'allow']
const RULE = `mcp__${SERVER_NAME}`
const STOP = ['hooks', 'Stop']
/** The default of ten minutes would end the hook before a long child. */
const HOOK_SECONDS = 86_400

export function mergeApproval(draft: Draft, approve: boolean): void {
  if (approve) {
    draft.addToPreview(ALLOW, [RULE])
    return draft.addMissing(ALLOW, [RULE])
  }
  const index = listAt(draft.value, ALLOW).indexOf(RULE)
  if (index >= 0) draft.set([...ALLOW, index], undefined)
}

export function findHook(draft: Draft, serverCommand: ServerCommand): { path: ValuePath; argv: unknown[] } | undefined {
  for (const [group, each] of listAt(draft.value, STOP).entries()) {
    for (const [index, hook] of listAt(each, ['hooks']).entries()) {
      const argv = updateCommandLine([valueAt(hook, ['command']), ...listAt(hook, ['args'])], serverCommand)
      if (argv?.includes('wake')) return { path: [...STOP, group, 'hooks', index], argv }
    }
  }
  return undefined
}

/** The hook does not get the entry's variables, so a custom data directory is passed as an argument. */
export function mergeHook(draft: Draft, serverCommand: ServerCommand, dataDir: string | undefined): void {
  const tail = ['wake', ...(dataDir === undefined ? [] : [dataDir])]
  const fields = { asyncRewake: true, timeout: HOOK_SECONDS }
  // With `args` no shell stands in between: nothing needs quoting, and Claude Code is the hook's parent.
  const groups = [
    { hooks: [{ type: 'command', command: serverCommand.node, args: [serverCommand.server, ...tail], ...fields }] },
  ]
  draft.addToPreview(STOP, groups)
  const found = findHook(draft, serverCommand)
  if (!found) return draft.addMissing(STOP, groups)
  const { path, argv } = found
  draft.set([...path, 'command'], argv[0])
  setCommandLine(draft, [...path, 'args'], [...argv.slice(1, argv.indexOf('wake')), ...tail])
  draft.addMissing(path, fields)
}

export function removeHook(draft: Draft, serverCommand: ServerCommand): void {
  const path = findHook(draft, serverCommand)?.path
  if (path) draft.set(listAt(draft.value, path.slice(0, -1)).length > 1 ? path : path.slice(0, -2), undefined)
}
