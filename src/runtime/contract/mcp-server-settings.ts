import * as z from 'zod'
import { name, variables } from './setting-values.ts'

/** An MCP server, in the form that hosts' own configuration uses. */
export const mcpServer = z.strictObject({
  type: z.enum(['stdio', 'http', 'streamable-http', 'sse']).optional(),
  command: name.optional(),
  args: z.array(z.string()).optional(),
  env: variables.optional(),
  cwd: name.optional(),
  url: z.url({ protocol: /^https?$/ }).optional(),
  headers: variables.optional(),
  disabled: z.boolean().optional(),
})
export type McpServerSettings = z.infer<typeof mcpServer>
