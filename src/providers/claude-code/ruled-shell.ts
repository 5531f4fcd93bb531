// The shell that we lend, without the commands, paths and hosts that the user's Claude Code rules deny.

import { readArguments } from '../../runtime/contract/call-arguments.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Withheld } from '../policy.ts'
import { LentShell } from '../subprocess/lent-shell.ts'
import type { DenyRules } from './rules.ts'
import { HAS_BASH } from './tools.ts'
import { withheldBy } from './withheld.ts'

const PATHS_UNKEPT =
  "It ran commands, which on Windows nothing keeps from the paths that Claude Code's deny rules close."

export class RuledShell extends LentShell {
  private readonly withheld: Withheld

  /** Its network is set up once, so `rules` decide which domains it may ever reach. */
  constructor(launch: Launch, rules: DenyRules) {
    const { context } = launch
    const allowedDomains = context.settings.allowedDomains.filter((allowed) => !rules.whyNoDomain(allowed))
    const settings = { ...context.settings, allowedDomains }
    const withheld = { unreadable: [], unwritable: [] }
    const grants: Launch['grants'] = () => rules.allowedOf(launch.grants())
    super({ ...launch, context: { ...context, settings }, grants }, withheld, !HAS_BASH)
    this.withheld = withheld
  }

  toolsFor(turn: Turn, rules: DenyRules): Tool[] {
    if (rules.whyNoTool('Bash')) return []
    return this.tools.map((tool) => ({
      ...tool,
      call: async (input, call) => {
        const { command } = readArguments(tool, input).value
        const why = typeof command === 'string' ? rules.whyNoCommand(command) : undefined
        if (why !== undefined) {
          turn.record({ type: 'denied', what: ellipsize(oneLine(`${tool.name} ${String(command)}`), 300) })
          return { text: why, isError: true }
        }
        Object.assign(this.withheld, await withheldBy(rules, turn.signal))
        const { unreadable, unwritable } = this.withheld
        if (!HAS_BASH && unreadable.length + unwritable.length > 0) turn.record({ type: 'note', text: PATHS_UNKEPT })
        return tool.call(input, call)
      },
    }))
  }
}
