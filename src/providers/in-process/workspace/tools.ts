import { domainsPlace } from '../../../runtime/contract/extension-form.ts'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { allowsTool, type ToolFilter } from '../../../runtime/contract/tool-filter.ts'
import { domainsOf } from '../../domains.ts'
import type { Workspace } from './define.ts'
import { editFile } from './edit-file.ts'
import { glob } from './glob.ts'
import { grep } from './grep.ts'
import { readFile } from './read-file.ts'
import { WEB_FETCH, webFetch } from './web-fetch.ts'
import { writeFile } from './write-file.ts'

const FILE_TOOLS = [readFile, writeFile, editFile, glob, grep]

export const WORKSPACE_TOOL_NAMES: string[] = [...FILE_TOOLS.map(({ name }) => name), WEB_FETCH]

/** A read-only child keeps the write tools, so that its parent learns from `denied` what it wanted to do. */
export function workspaceTools(workspace: Workspace, filter?: ToolFilter): Tool[] {
  const tools = [...FILE_TOOLS.map((tool) => tool.bind(workspace)), ...webTools(workspace, filter)]
  return tools.filter(({ name }) => allowsTool(filter, name))
}

function webTools(workspace: Workspace, filter: ToolFilter | undefined): Tool[] {
  const { settings } = workspace.context
  // A user's agent keeps its name.
  if (Object.values(settings.agents).some(({ toolName }) => toolName === WEB_FETCH)) return []
  if (workspace.sandbox === 'full-access' || domainsOf(workspace).length > 0) return [webFetch(workspace)]
  if (!workspace.mayAsk && filter?.allow && allowsTool(filter, WEB_FETCH)) {
    const text = `It had no web_fetch tool, because it may reach no host. The user can list hosts in ${domainsPlace(workspace.context)}.`
    workspace.record({ type: 'note', text })
  }
  return []
}
