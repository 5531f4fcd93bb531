// Turns the messages of a Gemini CLI session into the turns that its model is sent, and those into entries.

import * as z from 'zod'
import type { Entry, Part } from '../../runtime/contract/events.ts'
import { type GeminiMessage, type GeminiPart, geminiPart } from './gemini-file.ts'
import { withoutOrigin } from './host-call.ts'
import { inlineFile } from './inline-file.ts'

export const geminiTurn = z.object({ type: z.enum(['user', 'gemini']), content: z.array(geminiPart) })
export type GeminiTurn = z.infer<typeof geminiTurn>
type Call = NonNullable<GeminiPart['functionCall']>

/** The date, the folder and the instructions, which Gemini makes anew for each session. */
const SESSION_CONTEXT = '<session_context>'
/** What a compaction leaves in place of the messages before it. */
const SUMMARY = '<state_snapshot>'

const textOf = (parts: GeminiPart[]): string => parts.flatMap(({ text }) => text ?? []).join('\n')

/** They are beside its content at first, and in it once Gemini has rewritten its history. */
export function callsOf({ content, toolCalls = [] }: GeminiMessage): Call[] {
  const inContent = content.flatMap(({ functionCall }) => functionCall ?? [])
  return inContent.length > 0 ? inContent : toolCalls
}

function responseOf(message: GeminiMessage): GeminiPart[] {
  const said = message.content.filter(({ thought, functionCall }) => !thought && !functionCall)
  const calls = callsOf(message).map(({ id, name, args }) => ({ id, name, args: withoutOrigin(args) }))
  return [...said, ...calls.map((functionCall) => ({ functionCall }))]
}

/** Results are a message of their own only once the model has been sent them, and in old sessions never. */
function unsentResults({ toolCalls = [] }: GeminiMessage, next: GeminiMessage | undefined): GeminiPart[] {
  if (next?.content.some(({ functionResponse }) => functionResponse)) return []
  return toolCalls.flatMap(
    ({ id, result }) => result?.filter(({ functionResponse }) => functionResponse?.id === id) ?? [],
  )
}

export function turnsOf(messages: GeminiMessage[]): GeminiTurn[] {
  const turns = messages.flatMap((message, at): GeminiTurn[] => {
    if (message.type === 'user')
      return [{ type: 'user', content: message.content.filter(({ text }) => !text?.startsWith(SESSION_CONTEXT)) }]
    return [
      { type: 'gemini', content: responseOf(message) },
      { type: 'user', content: unsentResults(message, messages[at + 1]) },
    ]
  })
  return turns.filter(({ content }) => content.length > 0)
}

function resultOf({ id, name, response }: NonNullable<GeminiPart['functionResponse']>): Entry {
  const value = response.error ?? response.output ?? response
  const text = typeof value === 'string' ? value : JSON.stringify(value)
  return { type: 'tool-result', id, name, text, ...(response.error !== undefined && { isError: true }) }
}

function userEntries(content: GeminiPart[], isFirst: boolean): Entry[] {
  const results = content.flatMap(({ functionResponse }) => (functionResponse ? resultOf(functionResponse) : []))
  const text = textOf(content)
  const files = content.flatMap(({ inlineData }) => inlineFile('attachment', inlineData?.mimeType, inlineData?.data))
  if (isFirst && text.includes(SUMMARY)) return [{ type: 'compacted', summary: text }]
  if (text === '' && files.length === 0) return results
  if (results.length > 0 && files.length === 0) return [...results, { type: 'nudge', text }]
  return [...results, { type: 'input', text, ...(files.length > 0 && { files }) }]
}

function partsOf({ text, functionCall: call }: GeminiPart): Part[] {
  if (call) return [{ type: 'tool-call', id: call.id, name: call.name, input: JSON.stringify(call.args) }]
  return text === undefined ? [] : [{ type: 'text', text }]
}

export function entriesOf(turns: GeminiTurn[]): Entry[] {
  return turns.flatMap(({ type, content }, at): Entry[] =>
    type === 'user' ? userEntries(content, at === 0) : [{ type: 'assistant', parts: content.flatMap(partsOf) }],
  )
}
