import { dirname, join } from 'node:path'
import { stringify } from 'smol-toml'
import { ORIGIN_COMMAND } from '../../../runtime/contract/origin-names.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { shellLine, WAITING_FLAGS } from '../../wake/shell-line.ts'
import { SERVER_NAME } from '../hosts.ts'
import { OwnFile } from '../own-file.ts'
import { type ValuePath, valueAt } from '../value-paths.ts'
import { findHook, removeHook } from './groups.ts'
import { type Hook, type HookTarget, wakeArguments } from './hook.ts'

const NAME = 'subagent-mcp'
/** Gemini adds a line to each result that a hook has touched, so the tools that give no work are left alone. */
const MATCHER = `^mcp_${SERVER_NAME}_(?!(wait_agent|list_agents|read_agent|interrupt_agent|report)$)`
const TURN_HOOKS = { BeforeAgent: 'began', AfterAgent: 'ended', SessionEnd: 'left' }
const EVENTS = ['BeforeTool', ...Object.keys(TURN_HOOKS)]

/** Only with both does the end of a background command begin a turn. */
const SETTINGS = { 'tools.shell.backgroundCompletionBehavior': 'inject', 'experimental.modelSteering': true }
/** In the first hook: what the user had for those settings, so that removing the hook can put it back. */
const REPLACED = ['env', 'SUBAGENT_REPLACED']

/** Gemini matches it against the command as JSON, so a quote ends it. A prefix would allow any further argument. */
function waitingPattern(line: string): string {
  const literal = JSON.stringify(line)
    .slice(1, -1)
    .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
  return `${literal} [\\w-]+"`
}

export function geminiHook(target: HookTarget): Hook {
  const { hooksDraft: draft, serverCommand } = target
  // Not `tools.allowed`: with one command listed there, Gemini denies every other.
  const policy = new OwnFile(join(dirname(draft.file), 'policies', `${NAME}.toml`), '#')
  const find = (event: string): ValuePath | undefined =>
    findHook(draft, event, (hook) => valueAt(hook, ['name']) === NAME)
  const lineOf = (args: string[]): string => shellLine([serverCommand.node, serverCommand.server, ...args])

  function merge(event: string, args: string[], group = {}): void {
    const command = lineOf(args)
    const groups = [{ ...group, hooks: [{ name: NAME, type: 'command', command }] }]
    draft.addToPreview(['hooks', event], groups)
    const path = find(event)
    if (path) draft.set([...path, 'command'], command)
    else draft.addMissing(['hooks', event], groups)
  }

  return {
    does: 'adds four hooks, and allows one background command, so that an idle conversation is woken when one of its children has news, and can be forked. It also turns on model steering (experimental), by which what you type during a turn goes to the model at once, and has the output of every background command sent to the model when it ends, which begins a turn',
    isInstalled: EVENTS.some(find),
    files: [policy],
    install() {
      const isNew = !find('BeforeTool')
      merge('BeforeTool', [ORIGIN_COMMAND], { matcher: MATCHER })
      for (const [event, word] of Object.entries(TURN_HOOKS)) merge(event, [...wakeArguments(target), '--gemini', word])
      const before = Object.fromEntries(Object.keys(SETTINGS).map((key) => [key, draft.at(key.split('.'))]))
      const first = find('BeforeTool')
      if (isNew && first && Object.values(before).some((value) => value !== undefined))
        draft.set([...first, ...REPLACED], JSON.stringify(before))
      for (const [key, value] of Object.entries(SETTINGS)) {
        draft.addToPreview(key.split('.'), value)
        draft.set(key.split('.'), value)
      }
      const commandRegex = waitingPattern(lineOf([...wakeArguments(target), ...WAITING_FLAGS]))
      policy.write(
        stringify({ rule: [{ toolName: 'run_shell_command', commandRegex, decision: 'allow', priority: 100 }] }),
      )
    },
    remove() {
      const first = find('BeforeTool')
      const before = first && parseJson(String(draft.at([...first, ...REPLACED])))
      for (const [key, value] of Object.entries(SETTINGS)) {
        const [path, earlier] = [key.split('.'), valueAt(before, [key])]
        if (!first || draft.at(path) !== value) continue
        if (earlier === undefined) draft.prune(path)
        else draft.set(path, earlier)
      }
      for (const event of EVENTS) removeHook(draft, find(event))
      policy.remove()
    },
  }
}
