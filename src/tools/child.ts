import type { Service } from '../runtime/contract/api.ts'
import type { Capability, Child, Tool } from '../runtime/contract/provider.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { allowsTool } from '../runtime/contract/tool-filter.ts'
import { BUILT_IN_TOOLS, namedTools } from './catalog.ts'
import { ToolDispatcher } from './dispatcher.ts'
import { report } from './report.ts'

/** A child's calls time out after an hour at the earliest, and every empty return costs it a step. */
const CHILD_WAIT_SECONDS = 3000

const dispatchers = new WeakMap<Service, ToolDispatcher>()

function dispatcherOf(child: Child): ToolDispatcher {
  const { service } = child
  const dispatcher =
    dispatchers.get(service) ??
    new ToolDispatcher({
      service,
      cancelStops: () => false,
      context: () => child.context(),
      waitSeconds: () => CHILD_WAIT_SECONDS,
    })
  dispatchers.set(service, dispatcher)
  return dispatcher
}

export function toolNames({ settings }: Context): string[] {
  return [...BUILT_IN_TOOLS, ...namedTools(settings)].map(({ name }) => name)
}

/** The host's tools, acting as this child. `report` comes through its setup instead. */
export function childTools(child: Child): Tool[] {
  const filter = child.descriptor.toolFilter
  // A named agent's tool is `subagent` by another name, so denying that denies these.
  const named = allowsTool({ deny: filter?.deny }, 'subagent') ? namedTools(child.context().settings) : []
  const offered = [...BUILT_IN_TOOLS, ...named].filter((tool) => tool !== report && allowsTool(filter, tool.name))
  return offered.map((tool) => dispatcherOf(child).serve(tool))
}

export function reportSetup(child: Child): Capability {
  return {
    tools: [dispatcherOf(child).serve(report)],
    instructions:
      'Use the report tool for early findings that your parent could act on, and for questions. It does not end your turn.',
  }
}
