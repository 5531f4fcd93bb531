import type { Service } from '../runtime/contract/api.ts'
import type { Capability, Child, Tool } from '../runtime/contract/provider.ts'
import type { Context, Sandbox } from '../runtime/contract/settings.ts'
import { allowsTool } from '../runtime/contract/tool-filter.ts'
import { builtInTools, namedTools } from './catalog.ts'
import type { ToolDefinition } from './definition.ts'
import { ToolDispatcher } from './dispatcher.ts'
import { landAgent } from './land-agent.ts'
import { report } from './report.ts'
import { rosterOf, withRoster } from './roster.ts'
import { subagent } from './subagent.ts'
import { workflow } from './workflow.ts'

/** Most programs give a child's call an hour or more, and every empty return costs it a step. */
const CHILD_WAIT_SECONDS = 3000

const WRITING_TOOLS = ['write_file', 'edit_file', 'shell']

const dispatchers = new WeakMap<Service, ToolDispatcher>()
/** The children that were last offered `land_agent`. */
const landers = new WeakSet<Service>()

function dispatcherOf(child: Child): ToolDispatcher {
  const { service } = child
  const dispatcher =
    dispatchers.get(service) ??
    new ToolDispatcher({
      service,
      isStrict: true,
      cancelStops: () => false,
      context: () => child.context(),
      waitSeconds: (_, { maxSeconds = CHILD_WAIT_SECONDS }) => maxSeconds,
      canLand: () => landers.has(service),
    })
  dispatchers.set(service, dispatcher)
  return dispatcher
}

export function toolNames({ settings }: Context): string[] {
  return [...builtInTools(settings), ...namedTools(settings)].map(({ name }) => name)
}

function offeredTo(child: Child, sandbox: Sandbox): ToolDefinition[] {
  const filter = child.descriptor.toolFilter
  const { settings } = child.context()
  // A named agent's tool is `subagent` by another name, so denying that denies these.
  const named = allowsTool({ deny: filter?.deny }, 'subagent') ? namedTools(settings) : []
  const offered = [...builtInTools(settings), ...named].filter(
    (tool) => tool !== report && allowsTool(filter, tool.name),
  )
  const canDelegate = offered.some((tool) => tool === subagent || named.includes(tool))
  // A landing writes its caller's files, so it must be no way round a filter that forbids that.
  const canWrite = sandbox !== 'read-only' && WRITING_TOOLS.some((tool) => allowsTool(filter, tool))
  const withheld = [!(canDelegate && canWrite) && landAgent, !allowsTool(filter, subagent.name) && workflow]
  return offered.filter((tool) => !withheld.includes(tool))
}

/** The host's tools, acting as this child. `report` comes through its setup instead. */
export async function childTools(
  child: Child,
  sandbox: Sandbox,
  namesInAgentFiles: (context: Context) => Promise<string[]>,
): Promise<Tool[]> {
  const offered = offeredTo(child, sandbox)
  if (offered.includes(landAgent)) landers.add(child.service)
  else landers.delete(child.service)
  const tools = offered.map((tool) => dispatcherOf(child).serve(tool))
  if (!offered.includes(subagent)) return tools
  const context = child.context()
  return withRoster(tools, rosterOf(context.settings, await namesInAgentFiles(context)))
}

export function reportSetup(child: Child): Capability {
  if (child.descriptor.role === 'step')
    return { instructions: 'Your parent is a script. It uses your last message as data, and cannot answer questions.' }
  return {
    tools: [dispatcherOf(child).serve(report)],
    instructions:
      'Use the report tool for early findings that your parent could act on. It does not end your turn. Where a wrong guess would spoil the work, ask with it and set wait.',
  }
}
