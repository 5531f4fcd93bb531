// Turns the items of a Codex turn (messages, commands, file changes and tool calls) into facts for our log.

import * as z from 'zod'
import type { Fact } from '../../runtime/contract/events.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { TOOL_SERVER_NAME } from './thread-settings.ts'

/**
 * The operating system's errors for what a sandbox forbids. Codex has no flag for this, and matches the same words
 * itself.
 */
const FORBIDDEN = /read-only file system|permission denied|operation not permitted/i

const id = z.string()
const status = z.string()
const change = z.object({ path: z.string(), kind: z.object({ move_path: z.string().nullish() }), diff: z.string() })

/** The items of a turn that belong in our log. */
export const item = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('agentMessage'),
    id,
    text: z.string(),
    phase: z.string().nullish(),
    /** "async" if a tool sent it to the user, in the middle of the work. */
    delivery: z.string().nullish(),
    questions: z.array(z.object({ title: z.string(), options: z.array(z.string()).nullish() })).nullish(),
  }),
  z.object({ type: z.literal('reasoning'), id, summary: z.array(z.string()) }),
  z.object({
    type: z.literal('commandExecution'),
    id,
    status,
    command: z.string(),
    aggregatedOutput: z.string().nullish(),
    exitCode: z.number().nullish(),
  }),
  z.object({ type: z.literal('fileChange'), id, status, changes: z.array(change) }),
  z.object({
    type: z.literal('mcpToolCall'),
    id,
    status,
    server: z.string(),
    tool: z.string(),
    arguments: z.unknown(),
    result: z.object({ content: z.array(z.object({ text: z.string().optional() })) }).nullish(),
    error: z.object({ message: z.string() }).nullish(),
  }),
  z.object({ type: z.literal('webSearch'), id, query: z.string() }),
  z.object({ type: z.literal('imageView'), id, path: z.string() }),
])
export type Item = z.infer<typeof item>

export type ToolItem = Exclude<Item, { type: 'agentMessage' | 'reasoning' }>

export function filesOf({ changes }: Extract<Item, { type: 'fileChange' }>): string[] {
  return changes.flatMap(({ path, kind }) => (kind.move_path ? [path, kind.move_path] : [path]))
}

export function toolCallOf(toolItem: ToolItem): { name: string; input: unknown } {
  switch (toolItem.type) {
    case 'commandExecution':
      return { name: 'shell', input: { command: toolItem.command } }
    case 'fileChange':
      return { name: 'apply_patch', input: { changes: toolItem.changes.map(({ path, diff }) => ({ path, diff })) } }
    case 'mcpToolCall':
      return {
        name: toolItem.server === TOOL_SERVER_NAME ? toolItem.tool : `mcp__${toolItem.server}__${toolItem.tool}`,
        input: toolItem.arguments ?? {},
      }
    case 'webSearch':
      return { name: 'web_search', input: { query: toolItem.query } }
    case 'imageView':
      return { name: 'view_image', input: { path: toolItem.path } }
  }
}

export function factsOfStart(started: Item): Fact[] {
  if (started.type === 'agentMessage' || started.type === 'reasoning') return []
  const { name, input } = toolCallOf(started)
  return [{ type: 'assistant', parts: [{ type: 'tool-call', id: started.id, name, input: JSON.stringify(input) }] }]
}

export function factsOfEnd(ended: Item, sandboxed: boolean): Fact[] {
  if (ended.type === 'agentMessage') return [{ type: 'assistant', parts: [{ type: 'text', text: ended.text }] }]
  if (ended.type === 'reasoning')
    return ended.summary.length > 0
      ? [{ type: 'assistant', parts: [{ type: 'reasoning', text: ended.summary.join('\n') }] }]
      : []

  const { name } = toolCallOf(ended)
  const state = 'status' in ended ? ended.status : 'completed'
  const result = (text = state): Fact => ({
    type: 'tool-result',
    id: ended.id,
    name,
    text,
    ...(state !== 'completed' && { isError: true }),
  })
  const denied = (what: string, why: string): Fact => ({
    type: 'denied',
    what: `${name} ${ellipsize(oneLine(what), 200)}: ${why}`,
  })
  switch (ended.type) {
    case 'commandExecution': {
      if (state === 'declined') return [result(), denied(ended.command, 'it would have needed approval')]
      const output = ended.aggregatedOutput ?? ''
      const forbidden = sandboxed && state === 'failed' && FORBIDDEN.exec(output)?.[0]
      const text = ended.exitCode ? `${output}\n[exit code ${ended.exitCode}]` : output
      return [result(text), ...(forbidden ? [denied(ended.command, forbidden)] : [])]
    }
    case 'fileChange': {
      const files = filesOf(ended)
      if (state === 'declined') return [result(), denied(files.join(', '), 'outside what its sandbox may write')]
      return state === 'completed' ? [result(), { type: 'changed', files }] : [result()]
    }
    case 'mcpToolCall':
      return [result(ended.error?.message ?? ended.result?.content.map(({ text }) => text ?? '').join('\n'))]
    case 'webSearch':
    case 'imageView':
      return [result()]
  }
}
