// The shell that we lend, without the commands, paths and hosts that the user's Claude Code rules deny.

import { readArguments } from '../../runtime/contract/call-arguments.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Withheld } from '../policy.ts'
import { LentShell } from '../subprocess/lent-shell.ts'
import type { DenyRules } from './rules.ts'
import { withheldBy } from './withheld.ts'

export class RuledShell extends LentShell {
  private readonly withheld: Withheld

  /** Its network is set up once, so `rules` decide which domains it may ever reach. */
  constructor(launch: Launch, rules: DenyRules) {
    const { context } = launch
    const allowedDomains = context.settings.allowedDomains.filter((allowed) => !rules.whyNoDomain(allowed))
    const settings = { ...context.settings, allowedDomains }
    const withheld = { unreadable: [], unwritable: [] }
    super({ ...launch, context: { ...context, settings }, grants: () => rules.allowedOf(launch.grants()) }, withheld)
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
        return tool.call(input, call)
      },
    }))
  }
}
