import * as z from 'zod'
import { name, names, seconds, variables } from './setting-values.ts'

/** An MCP server, in the form that hosts' own configuration uses. */
export const mcpServer = z.strictObject({
  type: z.enum(['stdio', 'http', 'streamable-http', 'sse']).optional(),
  command: name.optional(),
  args: z.array(z.string()).optional(),
  env: variables.optional(),
  envFile: name.optional(),
  cwd: name.optional(),
  /** One with a variable is checked once that is filled in. */
  url: z
    .string()
    .regex(/^https?:\/\/|\$\{/i, 'expected a URL that starts with http:// or https://')
    .optional(),
  headers: variables.optional(),
  disabled: z.boolean().optional(),
  /** The server's own names for its tools. */
  includeTools: names.optional(),
  excludeTools: names.optional(),
  /** For one call. */
  timeoutSeconds: seconds.optional(),
})
export type McpServerSettings = z.infer<typeof mcpServer>
