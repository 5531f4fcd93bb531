// Maps between Claude Code's tool names and ours.

import { allowsTool, type ToolFilter } from '../../runtime/contract/tool-filter.ts'
import { domainsOf } from '../domains.ts'
import type { Scope } from '../policy.ts'
import type { DenyRules } from './rules.ts'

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
  ['WebFetch', 'web_fetch'],
])

/** On Windows it has no sandbox, and no `Bash` at all without Git, so there a child has only the shell that we lend. */
export const HAS_BASH = process.platform !== 'win32'

export const TOOL_NAMES: readonly string[] = [...OUR_NAMES.values(), 'skill']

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
 * The built-in tools that the child gets. Listing them leaves out Claude Code's subagents and schedulers, whatever a
 * new release adds, and AskUserQuestion, whose answers are a person's choices from a menu: `report` asks the parent.
 */
export function builtInTools(scope: Scope, toolFilter: ToolFilter | undefined, rules: DenyRules): string[] {
  const { sandbox, mayAsk } = scope
  const hasNetwork = sandbox === 'full-access' || mayAsk || domainsOf(scope).length > 0
  const named = [...OUR_NAMES.keys()].filter(
    (tool) => allowsTool(toolFilter, ourNameOf(tool)) && (HAS_BASH || tool !== 'Bash'),
  )
  // No list of domains bounds a search, and a tool filter has no name for it.
  const searches = sandbox === 'full-access' && !toolFilter ? ['WebSearch'] : []
  return [...named, ...searches].filter((tool) => (hasNetwork || tool !== 'WebFetch') && !rules.whyNoTool(tool))
}
