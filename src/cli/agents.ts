import type { Command } from 'commander'
import type { FoundAgent } from '../config/agent-files/load.ts'
import { CHILD_TOOLS } from '../config/agent-files/tool-names.ts'
import { contextSource } from '../config/context.ts'
import type { AgentDefinition } from '../runtime/contract/settings.ts'
import { allowsTool } from '../runtime/contract/tool-filter.ts'
import { inOurNames } from '../runtime/contract/tool-spellings.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print } from './output.ts'

function toolsOf({ tools, denyTools }: AgentDefinition): string[] | null {
  if (!tools && !denyTools?.length) return null
  const deny = inOurNames(denyTools ?? [], CHILD_TOOLS)
  return inOurNames(tools ?? CHILD_TOOLS, CHILD_TOOLS).filter((tool) => allowsTool({ deny }, tool))
}

function render({ name, definition, file }: FoundAgent): string {
  const tools = toolsOf(definition)
  const limits = [tools ? tools.join(', ') || 'no tools' : 'all tools', definition.sandbox].filter(Boolean).join('; ')
  const details = [ellipsize(oneLine(definition.description), 110), limits, ...(definition.notes ?? [])]
  return [`${name}  (${file})`, ...details.filter(Boolean)].join('\n    ')
}

export function addAgentsCommand(program: Command): void {
  addCommand(
    program,
    'agents',
    'show the named agents of the settings and of agent files, and why any file was left out',
  ).action(async (options: JsonOption) => {
    const context = await contextSource({ env: process.env, cwd: process.cwd() })()
    const { agents, problems } = await (await import('../config/agent-files/load.ts')).loadAgents(context)
    const rows = agents.map(({ name, definition, file }) => {
      const { description, sandbox = null, notes = [] } = definition
      return { name, description, tools: toolsOf(definition), sandbox, file, notes }
    })
    const none = `No agents. Add them under "agents" in ${context.settingsFile}, or as files such as .claude/agents/NAME.md.`
    const leftOut = problems.map(({ file, message }) => `Left out: ${file}\n    ${message}`)
    print(
      options,
      { agents: rows, problems: problems.map(({ file, message }) => ({ file, message })) },
      [...(agents.length > 0 ? agents.map(render) : [none]), ...leftOut].join('\n\n'),
    )
  })
}
