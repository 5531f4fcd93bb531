// Turns the messages of an opencode session into entries.

import * as z from 'zod'
import type { Attachment } from '../../runtime/contract/attachment.ts'
import type { Entry, Part } from '../../runtime/contract/events.ts'
import { withoutOrigin } from './host-call.ts'
import { inlineFile } from './inline-file.ts'

const file = z.object({ type: z.literal('file'), url: z.string(), filename: z.string().optional() })
const text = z.object({
  type: z.literal('text'),
  text: z.string(),
  /** Written by opencode, such as the content of a file that the user named. */
  synthetic: z.boolean().optional(),
  ignored: z.boolean().optional(),
})
const tool = z.object({
  type: z.literal('tool'),
  callID: z.string(),
  tool: z.string(),
  state: z.object({
    status: z.string(),
    input: z.record(z.string(), z.unknown()).default({}),
    output: z.string().optional(),
    error: z.string().optional(),
    attachments: z.array(file).default([]),
    /** With `compacted`, its model no longer sees the output. */
    time: z.object({ compacted: z.number().optional() }).optional(),
  }),
})
const compaction = z.object({ type: z.literal('compaction'), tail_start_id: z.string().optional() })
const known = z.discriminatedUnion('type', [file, text, tool, compaction])
/** Reasoning, and its own records of steps and patches. */
const other = z
  .object({ type: z.string().refine((type) => !known.options.some(({ shape }) => shape.type.value === type)) })
  .transform(() => ({ type: 'other' as const }))

export const opencodeMessage = z.object({
  info: z.object({
    id: z.string(),
    role: z.enum(['user', 'assistant']),
    time: z.object({ created: z.number() }),
    parentID: z.string().optional(),
    providerID: z.string().optional(),
    modelID: z.string().optional(),
    /** True for the response that sums up the messages before it. A user's message has its diffs here. */
    summary: z
      .unknown()
      .optional()
      .transform((given) => given === true),
    finish: z.string().optional(),
    error: z.object({ name: z.string() }).optional(),
  }),
  parts: z.array(z.union([known, other])),
})
export type OpencodeMessage = z.infer<typeof opencodeMessage>

function filesOf(parts: OpencodeMessage['parts']): { files?: Attachment[] } {
  const files = parts.flatMap((part) => {
    if (part.type !== 'file') return []
    const [head = '', mediaType] = /^data:([^;,]+);base64,/.exec(part.url) ?? []
    return inlineFile(part.filename ?? 'attachment', mediaType, part.url.slice(head.length))
  })
  return files.length > 0 ? { files } : {}
}

export function textIn({ parts }: OpencodeMessage): string {
  return parts.flatMap((part) => (part.type === 'text' && !part.ignored ? part.text : [])).join('\n\n')
}

function userEntries(message: OpencodeMessage): Entry[] {
  const [text, files] = [textIn(message), filesOf(message.parts)]
  if (text === '' && !files.files) return []
  const isUsers = message.parts.some((part) => part.type === 'file' || (part.type === 'text' && !part.synthetic))
  return [isUsers ? { type: 'input', text, ...files } : { type: 'nudge', text }]
}

function resultOf({ callID: id, tool: name, state }: z.infer<typeof tool>): Entry[] {
  const result = { type: 'tool-result' as const, id, name }
  if (state.status === 'error') return [{ ...result, text: state.error ?? '', isError: true }]
  if (state.status !== 'completed') return []
  if (state.time?.compacted) return [{ ...result, text: '(opencode cleared this result to make room.)' }]
  return [{ ...result, text: state.output ?? '', ...filesOf(state.attachments) }]
}

function responseEntries({ info, parts: all }: OpencodeMessage): Entry[] {
  // Its model is not sent a response that failed, unless the user stopped it.
  if (info.error && info.error.name !== 'MessageAbortedError') return []
  const parts = all.flatMap((part): Part[] => {
    if (part.type === 'text') return [{ type: 'text', text: part.text }]
    if (part.type !== 'tool') return []
    return [
      { type: 'tool-call', id: part.callID, name: part.tool, input: JSON.stringify(withoutOrigin(part.state.input)) },
    ]
  })
  const results = all.flatMap((part) => (part.type === 'tool' ? resultOf(part) : []))
  return parts.length > 0 ? [{ type: 'assistant', parts }, ...results] : []
}

const entriesIn = (messages: OpencodeMessage[]): Entry[] =>
  messages.flatMap((message) => (message.info.role === 'user' ? userEntries(message) : responseEntries(message)))

/** After a compaction its model sees the summary, then the last messages before it, then all since. */
export function entriesOf(messages: OpencodeMessage[]): Entry[] {
  const at = messages.findLastIndex(({ info }) => info.summary && info.finish && !info.error)
  const summary = messages[at]
  const askedAt = messages.findIndex(({ info }) => info.id === summary?.info.parentID)
  const asked = messages[askedAt]?.parts.find((part) => part.type === 'compaction')
  if (!summary || !asked) return entriesIn(messages)
  const tailAt = messages.findIndex(({ info }) => info.id === asked.tail_start_id)
  const kept = messages.slice(tailAt < 0 ? askedAt : tailAt).filter(({ info }) => !info.summary)
  return [{ type: 'compacted', summary: textIn(summary) }, ...entriesIn(kept)]
}
