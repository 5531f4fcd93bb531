import type { ToolCallUpdate, ToolKind } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { TOOL_SERVER_NAME } from './dialect.ts'

const geminiMcp = z.object({
  'gemini-cli': z.object({ mcp: z.object({ server_name: z.literal(TOOL_SERVER_NAME), tool_name: z.string() }) }),
})
/** The ways in which agents spell one of our tools: `mcp__sub__report`, `mcp.sub.report`, `sub_report`. */
const OUR_TOOL = new RegExp(`^(?:mcp[._]+)?${TOOL_SERVER_NAME}[._]+(\\w+)$`)

const withCommand = z.object({ command: z.union([z.string(), z.array(z.string())]) })

export const WRITING_KINDS: readonly ToolKind[] = ['edit', 'delete', 'move']

/** A tool call, as the agent's updates and permission requests have described it so far. */
export class AgentToolCall {
  kind: ToolKind = 'other'
  title = ''
  input: unknown
  /** The paths that its updates name, and the files of its diffs. */
  readonly paths = new Set<string>()
  /** The paths that a permission request names. They may include the folder around a file. */
  readonly askedPaths = new Set<string>()
  private name?: string
  private firstTitle?: string
  private mcpTool?: string

  constructor(readonly id: string) {}

  merge(
    { kind, title, name, rawInput, locations, content, _meta }: ToolCallUpdate,
    isPermissionRequest: boolean,
  ): void {
    // opencode asks about a path outside its project as "other", whatever the call does there.
    if (kind && kind !== 'other') this.kind = kind
    this.title = title ?? this.title
    this.firstTitle ??= title ?? undefined
    this.name ??= name ?? undefined
    this.mcpTool ??= geminiMcp.safeParse(_meta).data?.['gemini-cli'].mcp.tool_name
    if (Object.keys(rawInput ?? {}).length > 0) this.input = rawInput
    for (const { path } of locations ?? []) (isPermissionRequest ? this.askedPaths : this.paths).add(path)
    for (const block of content ?? []) if (block.type === 'diff') this.paths.add(block.path)
  }

  /** The name of the tool of ours that it calls, if any. `names` are our tools. */
  ourToolName(names: readonly string[]): string | undefined {
    // A title can be the model's own words, such as a file name or a description of a command, so it is not always
    // trusted as a name.
    const mayBeOurs = ['other', 'execute'].includes(this.kind) && !withCommand.safeParse(this.input).success
    const label = this.name ?? (mayBeOurs ? this.firstTitle : undefined)
    const tool = this.mcpTool ?? OUR_TOOL.exec(label ?? '')?.[1]
    return names.find((name) => name === tool)
  }

  toolName(titlesAreNames = false): string {
    return this.name ?? (titlesAreNames ? this.firstTitle : undefined) ?? this.kind
  }
}
