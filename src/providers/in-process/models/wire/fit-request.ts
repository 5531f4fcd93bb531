// Fits a request to what its model and the model's server take.

import type { LanguageModelV3Message } from '@ai-sdk/provider'
import type { JsonObject, Part } from '../../../../runtime/contract/events.ts'
import type { Tool, Turn } from '../../../../runtime/contract/provider.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { fitFiles } from '../files/fit-files.ts'
import { localServerOf } from '../local/local-server.ts'
import { plainSchema } from '../local/plain-schema.ts'
import { callsFromText, withToolsAsText } from '../local/text-tools.ts'
import type { ModelRequest } from './apis.ts'

export interface FittedRequest {
  request: ModelRequest
  /** It was fitted to a local server that has said what it takes. */
  isLocal?: boolean
  /** Reads the parts of its response, where the fitting changed their form. */
  read?: (parts: readonly Part[]) => Part[]
}

/** The ids that llama.cpp makes up. Its own Mistral templates refuse any that is not nine characters long. */
const LONG_CALL_ID = /^[a-z\d]{32}$/i

const noted = new WeakSet<object>()
const plainSchemas = new WeakMap<JsonObject, JsonObject>()

export async function fitRequest(
  choice: ModelChoice,
  given: ModelRequest,
  turn: Pick<Turn, 'signal' | 'record'>,
): Promise<FittedRequest> {
  const server = await localServerOf(choice, turn.signal)
  const { messages, withheld } = fitFiles(given.messages, choice, server)
  for (const { file, why } of withheld.filter(({ file }) => !noted.has(file))) {
    turn.record({ type: 'note', text: `The model was not shown ${JSON.stringify(file.filename)}: ${why}.` })
    noted.add(file)
  }
  // A local server behind a proxy cannot be told from any other that speaks the chat format.
  const { mayBeLocal, api } = choice.endpoint
  if (!server && !(mayBeLocal && api === 'openai-chat')) return { request: { ...given, messages } }
  const request = { ...given, messages: messages.map(withShortCallIds), tools: given.tools.map(withPlainSchema) }
  if (server?.takesTools !== false) return { request, isLocal: server !== undefined }
  return { request: withToolsAsText(request), isLocal: true, read: given.tools.length > 0 ? callsFromText : undefined }
}

function withPlainSchema(tool: Tool): Tool {
  const inputSchema = plainSchemas.get(tool.inputSchema) ?? plainSchema(tool.inputSchema)
  plainSchemas.set(tool.inputSchema, inputSchema)
  return { ...tool, inputSchema }
}

function withShortCallIds(message: LanguageModelV3Message): LanguageModelV3Message {
  const shorten = <Each extends object>(part: Each): Each =>
    'toolCallId' in part && typeof part.toolCallId === 'string' && LONG_CALL_ID.test(part.toolCallId)
      ? { ...part, toolCallId: part.toolCallId.slice(0, 9) }
      : part
  if (message.role === 'assistant') return { ...message, content: message.content.map(shorten) }
  return message.role === 'tool' ? { ...message, content: message.content.map(shorten) } : message
}
