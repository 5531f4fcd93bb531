import type { Tool } from '../../../runtime/contract/provider.ts'
import type { Workspace } from './define.ts'
import { editFile } from './edit-file.ts'
import { glob } from './glob.ts'
import { grep } from './grep.ts'
import { readFile } from './read-file.ts'
import { writeFile } from './write-file.ts'

const TOOLS = [readFile, writeFile, editFile, glob, grep]

export const WORKSPACE_TOOL_NAMES: string[] = TOOLS.map(({ name }) => name)

/** A read-only child keeps the write tools, so that its parent learns from `denied` what it wanted to do. */
export function workspaceTools(workspace: Workspace): Tool[] {
  return TOOLS.map((tool) => tool.bind(workspace))
}
