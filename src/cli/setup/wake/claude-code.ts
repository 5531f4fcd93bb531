import { setCommandLine, updateCommandLine } from '../server-entry.ts'
import { listAt, type ValuePath, valueAt } from '../value-paths.ts'
import { findHook, removeHook } from './groups.ts'
import { type Hook, type HookTarget, wakeArguments } from './hook.ts'

const HOOKS = [
  // The default of ten minutes would end the hook before a long child.
  { event: 'Stop', flags: [], fields: { asyncRewake: true, timeout: 86_400 } },
  { event: 'UserPromptSubmit', flags: ['--claude', 'began'], fields: {} },
  { event: 'SessionEnd', flags: ['--claude', 'left'], fields: { timeout: 10 } },
]

export function claudeCodeHook(target: HookTarget): Hook {
  const { hooksDraft: draft, serverCommand } = target
  const argvOf = (hook: unknown): unknown[] =>
    updateCommandLine([valueAt(hook, ['command']), ...listAt(hook, ['args'])], serverCommand) ?? []
  const find = (event: string): ValuePath | undefined => findHook(draft, event, (hook) => argvOf(hook).includes('wake'))
  return {
    does: 'adds three hooks that wake an idle conversation when one of its children has news',
    isInstalled: find('Stop') !== undefined,
    files: [],
    install() {
      for (const { event, flags, fields } of HOOKS) {
        const tail = [...wakeArguments(target), ...flags]
        // With `args` no shell stands in between: nothing needs quoting, and Claude Code is the hook's parent.
        const hook = { type: 'command', command: serverCommand.node, args: [serverCommand.server, ...tail], ...fields }
        draft.addToPreview(['hooks', event], [{ hooks: [hook] }])
        const path = find(event)
        if (!path) {
          draft.addMissing(['hooks', event], [{ hooks: [hook] }])
          continue
        }
        const argv = argvOf(draft.at(path))
        draft.set([...path, 'command'], argv[0])
        setCommandLine(draft, [...path, 'args'], [...argv.slice(1, argv.indexOf('wake')), ...tail])
        draft.addMissing(path, fields)
      }
    },
    remove: () => HOOKS.forEach(({ event }) => removeHook(draft, find(event))),
  }
}
