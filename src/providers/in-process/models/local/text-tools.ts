// Gives tools to a model whose chat template has no place for them, such as Gemma 3's. They are described in the system
// prompt, and calls and results travel as text, in the form that most open models were trained on.

import type { LanguageModelV3Message } from '@ai-sdk/provider'
import * as z from 'zod'
import type { Part } from '../../../../runtime/contract/events.ts'
import { parseJson } from '../../../../runtime/util/lines.ts'
import type { ModelRequest } from '../wire/apis.ts'
import { toFunctionTool } from '../wire/tool-schema.ts'

const HOW_TO_CALL = `To use a tool, write this and then stop. Its result comes in the next message.
<tool_call>
{"name": "the tool's name", "arguments": {"an argument": "its value"}}
</tool_call>
Your tools, one on each line:`

/** A model may stop before the closing tag. */
const CALL = /<tool_call>\s*(\{.*?)(?:<\/tool_call>(?=\s|<|$)|$)/gs
const written = z.object({ name: z.string(), arguments: z.unknown().optional(), parameters: z.unknown().optional() })

export function withToolsAsText({ system, messages, tools, ...rest }: ModelRequest): ModelRequest {
  const lines = tools
    .map(toFunctionTool)
    .map(({ name, description, inputSchema }) => JSON.stringify({ name, description, parameters: inputSchema }))
  const offer = lines.length > 0 ? `\n\n${HOW_TO_CALL}\n${lines.join('\n')}` : ''
  return { ...rest, system: system + offer, messages: messages.map(asText), tools: [] }
}

function asText(message: LanguageModelV3Message): LanguageModelV3Message {
  if (message.role === 'assistant') {
    const content = message.content.map((part) => {
      if (part.type !== 'tool-call') return part
      const call = JSON.stringify({ name: part.toolName, arguments: part.input })
      return { type: 'text', text: `\n<tool_call>\n${call}\n</tool_call>` } as const
    })
    return { ...message, content }
  }
  if (message.role !== 'tool') return message
  // A result now shares the user's role, so its text must not be able to leave its tags.
  const results = message.content
    .flatMap((part) => (part.type === 'tool-result' && 'value' in part.output ? [part.output.value] : []))
    .map((value) => (typeof value === 'string' ? value : JSON.stringify(value)))
    .map((text) => `<tool_response>\n${text.replaceAll('</tool_response', '<\\/tool_response')}\n</tool_response>`)
  return { role: 'user', content: [{ type: 'text', text: results.join('\n') }] }
}

/** Turns the calls that a response holds as text into calls. One that cannot be read goes back as an error. */
export function callsFromText(parts: readonly Part[]): Part[] {
  let count = 0
  return parts.flatMap((part): Part[] => {
    const matches = part.type === 'text' ? [...part.text.matchAll(CALL)] : []
    if (part.type !== 'text' || matches.length === 0) return [part]
    const calls = matches.map(([, json = '']): Part => {
      const call = written.safeParse(parseJson(json)).data
      const name = call?.name ?? /"name"\s*:\s*"([^"]*)"/.exec(json)?.[1] ?? ''
      const input = call ? JSON.stringify(call.arguments ?? call.parameters ?? {}) : json
      return { type: 'tool-call', id: `text_${count++}`, name, input }
    })
    // What follows a call was written without its result.
    return [{ ...part, text: part.text.slice(0, matches[0]?.index).trimEnd() }, ...calls]
  })
}
