// Puts a conversation's images and PDFs in the form that a model takes, and a line of text in place of the rest.
// A message comes out the same however many follow it, until there are too many files for one request.

import { basename } from 'node:path'
import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3TextPart,
  LanguageModelV3ToolResultPart,
} from '@ai-sdk/provider'
import type { ModelChoice } from '../endpoint/choice.ts'
import type { LocalServer } from '../local/local-server.ts'
import { FILE_LIMITS, type FileData, notShown, whyNotShown } from './attachments.ts'
import { isPdf } from './file-size.ts'

/** With more than this in a request, Anthropic refuses images of an ordinary screenshot's size. */
const MAX_FILES = 20
const CROWDED_OUT = 'one request cannot hold it together with the later files'
const BEFORE_FILES = '(Looking at the files.)'

/** As `Conversation` writes it, with the path as its name. */
type File = FileData & { filename: string }

export interface Fitted {
  messages: readonly LanguageModelV3Message[]
  /** The files that came with a message and that the model is not shown. */
  withheld: { file: File; why: string }[]
}

export function fitFiles(
  messages: readonly LanguageModelV3Message[],
  choice: ModelChoice,
  server: LocalServer | undefined,
): Fitted {
  const { requestBytes, inResults } = FILE_LIMITS[choice.endpoint.api]
  const reasons = new Map<File, string>()
  for (const file of messages.flatMap(filesIn)) {
    const why = whyNotShown(file, choice, server)
    if (why !== undefined) reasons.set(file, why)
  }
  const attached = messages.filter(({ role }) => role === 'user').flatMap(filesIn)
  const groups = messages.map((message) => filesIn(message).filter((file) => !reasons.has(file)))
  for (const file of crowdedOut(groups, attached, requestBytes)) reasons.set(file, CROWDED_OUT)

  const shown = (files: File[]): File[] => files.filter((file) => !reasons.has(file))
  const withheld = (files: File[]): Fitted['withheld'] =>
    files.flatMap((file) => {
      const why = reasons.get(file)
      return why === undefined ? [] : [{ file, why }]
    })
  const textOf = (parts: readonly { type: string; text?: string }[], files: File[]): string =>
    [
      ...parts.flatMap(({ text }) => text ?? []),
      ...withheld(files).map(({ file, why }) => notShown(file.filename, why)),
    ].join('\n')

  const fitResult = (result: LanguageModelV3ToolResultPart): LanguageModelV3ToolResultPart => {
    if (result.output.type !== 'content') return result
    const all = filesInResult(result)
    const text = textOf(result.output.value, all)
    const files = inResults && !server ? shown(all).map(resultPart) : []
    if (files.length === 0) return { ...result, output: { type: 'text', value: text } }
    return { ...result, output: { type: 'content', value: [{ type: 'text', text }, ...files] } }
  }

  const fitted = messages.flatMap((message): LanguageModelV3Message[] => {
    const files = filesIn(message)
    if (files.length === 0) return [message]
    const parts = shown(files).flatMap(userParts)
    if (message.role === 'user')
      return [{ role: 'user', content: [{ type: 'text', text: textOf(message.content, files) }, ...parts] }]
    if (message.role !== 'tool') return [message]
    const content = message.content.map((part) => (part.type === 'tool-result' ? fitResult(part) : part))
    if ((inResults && !server) || parts.length === 0) return [{ ...message, content }]
    return [
      { ...message, content },
      // Mistral's API and many chat templates refuse a user's message right after a tool's.
      { role: 'assistant', content: [{ type: 'text', text: BEFORE_FILES }] },
      { role: 'user', content: [{ type: 'text', text: 'Your tools returned these files.' }, ...parts] },
    ]
  })
  return { messages: fitted, withheld: withheld(attached) }
}

function filesIn(message: LanguageModelV3Message): File[] {
  if (message.role === 'user') return message.content.filter((part) => part.type === 'file') as File[]
  if (message.role !== 'tool') return []
  return message.content.flatMap((part) => (part.type === 'tool-result' ? filesInResult(part) : []))
}

function filesInResult({ output }: LanguageModelV3ToolResultPart): File[] {
  return output.type === 'content' ? (output.value.filter((part) => part.type === 'file-data') as File[]) : []
}

/** No API tells a model an image's name. */
function userParts({ filename, mediaType, data }: File): [LanguageModelV3TextPart, LanguageModelV3FilePart] {
  return [
    { type: 'text', text: `[File ${JSON.stringify(filename)}]` },
    { type: 'file', filename: basename(filename), mediaType, data },
  ]
}

function resultPart({ filename, mediaType, data }: File): FileData & { type: 'file-data' | 'image-data' } {
  const fields = { mediaType, data, ...(isPdf({ mediaType }) && { filename: basename(filename) }) }
  return { type: isPdf(fields) ? 'file-data' : 'image-data', ...fields }
}

/**
 * The files that must make way, given each message's. Those from tools go first, since the model can ask for them again,
 * and several at once, since each change costs the prompt cache.
 */
function crowdedOut(groups: File[][], attached: File[], maxBytes: number): File[] {
  const kept = new Set<File>()
  const isOver = (share: number): boolean =>
    kept.size > MAX_FILES * share || [...kept].reduce((sum, { data }) => sum + data.length, 0) > maxBytes * share
  for (const files of groups.filter(({ length }) => length > 0)) {
    const fromTools = [...kept].filter((file) => !attached.includes(file))
    for (const file of files) kept.add(file)
    if (!isOver(1)) continue
    for (const file of fromTools) if (isOver(0.5)) kept.delete(file)
    for (const file of kept) if (isOver(1)) kept.delete(file)
  }
  return groups.flat().filter((file) => !kept.has(file))
}
