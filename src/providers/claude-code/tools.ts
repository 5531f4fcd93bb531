// Maps between Claude Code's tool names and ours.

import type { Launch } from '../../runtime/contract/provider.ts'
import { allowsTool } from '../../runtime/contract/tool-filter.ts'

/** The name under which Claude Code knows our MCP server. */
export const TOOL_SERVER_NAME = 'subagent'

const PREFIX = `mcp__${TOOL_SERVER_NAME}__`

/** Claude Code's built-in tools, each with the name that a tool filter uses for it. */
const OUR_NAMES = new Map([
  ['Read', 'read_file'],
  ['Write', 'write_file'],
  ['Edit', 'edit_file'],
  ['Glob', 'glob'],
  ['Grep', 'grep'],
  ['Bash', 'shell'],
])

/** These reach the network from outside the sandbox, and a tool filter has no name for them. */
const WEB_TOOLS = ['WebFetch', 'WebSearch']

export const TOOL_NAMES: readonly string[] = [...OUR_NAMES.values()]

export function isOurTool(tool: string): boolean {
  return tool.startsWith(PREFIX)
}

export function withoutPrefix(tool: string): string {
  return isOurTool(tool) ? tool.slice(PREFIX.length) : tool
}

export function ourNameOf(tool: string): string {
  return OUR_NAMES.get(tool) ?? withoutPrefix(tool)
}

/**
 * The built-in tools that the child gets. Listing them leaves out Claude Code's subagents and schedulers, and whatever
 * a new release adds.
 */
export function builtInTools({ descriptor: { toolFilter }, sandbox }: Launch): string[] {
  const named = [...OUR_NAMES.keys()].filter((tool) => allowsTool(toolFilter, ourNameOf(tool)))
  return sandbox === 'full-access' && !toolFilter ? [...named, ...WEB_TOOLS] : named
}
