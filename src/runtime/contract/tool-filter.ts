import * as z from 'zod'
import { matchesWildcards } from '../util/spelling.ts'

export const toolFilter = z.object({
  /** Absent: every tool. Empty: none. */
  allow: z.array(z.string()).optional(),
  deny: z.array(z.string()).optional(),
})
export type ToolFilter = z.infer<typeof toolFilter>

/** `mcp__files` names every `mcp__files__*` tool. Only an MCP tool's name may be a pattern. */
export function namesTool(entry: string, tool: string): boolean {
  return tool === entry || tool.startsWith(`${entry}__`) || (entry.startsWith('mcp__') && matchesWildcards(entry, tool))
}

export function allowsTool(filter: ToolFilter | undefined, tool: string): boolean {
  // Denying the shell keeps a child off the network, unless web_fetch is asked for by name.
  if (tool === 'web_fetch' && !filter?.allow && !allowsTool(filter, 'shell')) return false
  const names = (entry: string): boolean => namesTool(entry, tool)
  return (filter?.allow?.some(names) ?? true) && !filter?.deny?.some(names)
}

/** The filter that lets through only what all of them do; none if none of them limits anything. */
export function combineFilters(...filters: (ToolFilter | undefined)[]): ToolFilter | undefined {
  const lists = filters.flatMap((filter) => (filter?.allow ? [filter.allow] : []))
  const deny = [...new Set(filters.flatMap((filter) => filter?.deny ?? []))]
  if (lists.length === 0 && deny.length === 0) return undefined
  const allow = [...new Set(lists.flat())]
    .filter((tool) => lists.every((list) => allowsTool({ allow: list }, tool)))
    .filter((tool) => tool !== 'web_fetch' || filters.every((filter) => allowsTool(filter, tool)))
  return { ...(lists.length > 0 && { allow }), ...(deny.length > 0 && { deny }) }
}
