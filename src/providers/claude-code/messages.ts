// Schemas for the SDK messages that we read. Any other message only shows that the program is alive.

import * as z from 'zod'

const count = z.int().nonnegative().nullish()

export const tokens = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
})
export type Tokens = z.infer<typeof tokens>

/** A process's running totals, by model. */
export const totals = z.record(
  z.string(),
  z.object({
    inputTokens: z.number(),
    outputTokens: z.number(),
    cacheReadInputTokens: z.number(),
    cacheCreationInputTokens: z.number(),
    costUSD: z.number(),
    costBasis: z.string().optional(),
  }),
)
export type Totals = z.infer<typeof totals>

/** Drops the items of a kind that we do not know. */
function listOf<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.array(z.unknown()).transform((all) => all.flatMap((each) => item.safeParse(each).data ?? []))
}

const input = z.record(z.string(), z.unknown())
const text = z.object({ type: z.literal('text'), text: z.string() })

const block = z.discriminatedUnion('type', [
  text,
  z.object({ type: z.literal('thinking'), thinking: z.string() }),
  z.object({ type: z.literal('tool_use'), id: z.string(), name: z.string(), input: input.catch({}) }),
])
export type ContentBlock = z.infer<typeof block>

const toolResult = z.object({
  type: z.literal('tool_result'),
  tool_use_id: z.string(),
  content: z.union([z.string(), listOf(text).transform((all) => all.map((each) => each.text).join('\n'))]).catch(''),
  is_error: z.boolean().optional(),
})
export type ToolResult = z.infer<typeof toolResult>

const streamEvent = z.discriminatedUnion('type', [
  z.object({ type: z.literal('message_start'), message: z.object({ model: z.string().optional(), usage: tokens }) }),
  z.object({ type: z.literal('content_block_delta'), delta: z.object({ text: z.string() }) }),
  z.object({ type: z.literal('message_delta'), usage: tokens }),
  z.object({ type: z.literal('message_stop') }),
])
export type StreamEvent = z.infer<typeof streamEvent>

/** Lenient, because the turn would wait for ever if its result failed to parse. */
const result = z.object({
  type: z.literal('result'),
  subtype: z.string().catch('unknown'),
  is_error: z.boolean().catch(true),
  result: z.string().catch(''),
  errors: z.array(z.string()).catch([]),
  stop_reason: z.string().catch(''),
  terminal_reason: z.string().optional().catch(undefined),
  usage: tokens.catch({}),
  modelUsage: totals.optional().catch(undefined),
  permission_denials: listOf(z.object({ tool_use_id: z.string(), tool_name: z.string(), tool_input: input })).catch([]),
})
export type Result = z.infer<typeof result>

const retry = z.object({
  type: z.literal('system'),
  subtype: z.literal('api_retry'),
  attempt: z.number(),
  retry_delay_ms: z.number(),
  /** Null if there was no response. */
  error_status: z.number().nullable(),
  error: z.string(),
  usage_limit: z.object({ resets_at: z.number() }).optional(),
})
export type Retry = z.infer<typeof retry>

export const message = z.discriminatedUnion('type', [
  z.discriminatedUnion('subtype', [
    z.object({
      type: z.literal('system'),
      subtype: z.literal('init'),
      model: z.string().optional().catch(undefined),
      mcp_servers: listOf(z.object({ name: z.string(), status: z.string() })).catch([]),
    }),
    z.object({ type: z.literal('system'), subtype: z.literal('status'), status: z.literal('requesting') }),
    z.object({
      type: z.literal('system'),
      subtype: z.literal('informational'),
      tag: z.literal('settings_not_in_effect'),
      content: z.string(),
    }),
    retry,
  ]),
  z.object({ type: z.literal('stream_event'), event: streamEvent }),
  z.object({
    type: z.literal('assistant'),
    /** Set if the message is really an API error, which Claude Code presents as if the model had said it. */
    error: z.string().optional(),
    message: z.object({ model: z.string().optional(), content: listOf(block) }),
  }),
  z.object({ type: z.literal('user'), message: z.object({ content: listOf(z.union([toolResult, text])) }) }),
  z.object({ type: z.literal('command_lifecycle'), command_uuid: z.string(), state: z.string() }),
  result,
])
export type Message = z.infer<typeof message>
