// The items of the Responses API, in which Codex keeps what its model sees.

import * as z from 'zod'

const part = z.looseObject({ type: z.string(), text: z.string().optional(), image_url: z.string().optional() })
export type ContentPart = z.infer<typeof part>

/** Loose, because a native fork hands each item back as it was. */
export const responseItem = z.looseObject({
  type: z.string(),
  id: z.string().nullish(),
  role: z.string().optional(),
  content: z.array(part).nullish(),
  call_id: z.string().nullish(),
  name: z.string().nullish(),
  namespace: z.string().nullish(),
  arguments: z.unknown().optional(),
  input: z.string().optional(),
  output: z.union([z.string(), z.array(part)]).optional(),
  action: z.unknown().optional(),
  internal_chat_message_metadata_passthrough: z
    .looseObject({ content_item_kinds: z.array(z.string()).nullish() })
    .nullish(),
})
export type ResponseItem = z.infer<typeof responseItem>

/** These say which tools and effort a thread has. */
const SETTINGS = new Set(['additional_tools', 'tool_search_call', 'tool_search_output', 'configuration_update'])
/** How Codex begins what it says of the folder and its instructions, in the user's role. */
const SURROUNDINGS = /^(<environment_context>|<user_instructions>|<recommended_plugins>|# AGENTS\.md instructions)/
const SUMMARIES = new Set(['compaction', 'context_compaction'])

function kindsOf(item: ResponseItem): string[] {
  return item.internal_chat_message_metadata_passthrough?.content_item_kinds ?? []
}

function isTyped(item: ResponseItem): boolean {
  return kindsOf(item).some((kind) => kind.startsWith('user.'))
}

/** It tells a thread its own rights, tools or folder. A fork is told its own, and must not be told these. */
export function isSetting(item: ResponseItem): boolean {
  if (item.type !== 'message') return SETTINGS.has(item.type)
  if (item.role !== 'user') return item.role !== 'assistant'
  return !isTyped(item) && (item.content ?? []).some(({ text = '' }) => SURROUNDINGS.test(text))
}

/** Words of the user, or of the agent that gives this one its task. Codex puts some of its own in the user's role. */
export function isInput(item: ResponseItem): boolean {
  if (item.type === 'agent_message') return true
  if (item.type !== 'message' || item.role !== 'user' || isSetting(item)) return false
  return isTyped(item) || kindsOf(item).every((kind) => kind === 'unknown')
}

/** The summary of a compaction at OpenAI, which only its models can read. */
export function isEncryptedSummary({ type }: ResponseItem): boolean {
  return SUMMARIES.has(type)
}
