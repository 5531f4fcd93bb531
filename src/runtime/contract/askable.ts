import { REQUEST_ACCESS } from './sandbox.ts'
import type { Settings } from './settings.ts'
import { allowsTool, type ToolFilter } from './tool-filter.ts'

export type AccessKind = 'write' | 'domain'

const USED_BY: Record<AccessKind, string[]> = {
  write: ['write_file', 'edit_file', 'shell'],
  domain: ['web_fetch', 'shell'],
}

/**
 * What a child with this filter has a tool for, and so may ask for where approvals are on. An allow list need not name
 * `request_access`, since it gives no right by itself.
 */
export function askableKinds(filter: ToolFilter | undefined, { agents }: Settings): AccessKind[] {
  // A user's agent keeps its name.
  const isNameTaken = Object.values(agents).some(({ toolName }) => toolName === REQUEST_ACCESS)
  if (isNameTaken || !allowsTool({ deny: filter?.deny }, REQUEST_ACCESS)) return []
  return (['write', 'domain'] as const).filter((kind) => USED_BY[kind].some((tool) => allowsTool(filter, tool)))
}
