import type { Launch } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'

/** The name of the way back among Claude's MCP servers. */
export const SERVER = 'subagent'

const PREFIX = `mcp__${SERVER}__`

/** Claude's tools, with the names that filters know them by. */
const OUR_NAMES = new Map([
  ['Read', 'read_file'],
  ['Write', 'write_file'],
  ['Edit', 'edit_file'],
  ['Glob', 'glob'],
  ['Grep', 'grep'],
  ['Bash', 'shell'],
])

/** They reach the network from outside the sandbox, and no filter can name them. */
const WEB_TOOLS = ['WebFetch', 'WebSearch']

export const TOOL_NAMES: readonly string[] = [...OUR_NAMES.values()]

export function isWayBack(tool: string): boolean {
  return tool.startsWith(PREFIX)
}

export function withoutPrefix(tool: string): string {
  return isWayBack(tool) ? tool.slice(PREFIX.length) : tool
}

export function ourNameOf(tool: string): string {
  return OUR_NAMES.get(tool) ?? withoutPrefix(tool)
}

/** All that it gets of Claude's own. Naming them leaves out its subagents, schedulers and whatever a release adds. */
export function builtInTools({ descriptor: { toolFilter }, sandbox }: Launch): string[] {
  const named = [...OUR_NAMES.keys()].filter((tool) => allowsTool(toolFilter, ourNameOf(tool)))
  return sandbox === 'full-access' && !toolFilter ? [...named, ...WEB_TOOLS] : named
}
