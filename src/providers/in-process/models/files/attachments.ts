// Which images and PDFs a model can be shown.

import type { Attachment } from '../../../../runtime/contract/attachment.ts'
import type { EventOf } from '../../../../runtime/contract/events.ts'
import { longestSideOf, MAX_IMAGE } from '../../../../runtime/contract/large-images.ts'
import { MB } from '../../../../runtime/contract/response-limits.ts'
import { tokensOf } from '../../../../runtime/util/clip.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import type { Api } from '../endpoint/endpoints.ts'
import { contextTokensOf } from '../local/context-size.ts'
import { findLocalServer, type LocalServer } from '../local/local-server.ts'
import { isPdf, tokensOfFile } from './file-size.ts'

export type FileData = { mediaType: string; data: string }

interface Limits {
  /** Of all the files in one request, as base64. It leaves room for the text. */
  requestBytes: number
  /** Of one image, as base64. */
  imageBytes?: number
  imagePixels?: number
  refuses?: Attachment['mediaType']
  /** Matches the ids of the models that see images, where most do not. */
  seeing?: RegExp
  /** Whether a tool's result can hold a file. */
  inResults?: true
}

export const FILE_LIMITS: Record<Api, Limits> = {
  anthropic: { requestBytes: 28 * MB, imageBytes: MAX_IMAGE.chars, imagePixels: MAX_IMAGE.side, inResults: true },
  'openai-responses': { requestBytes: 44 * MB, inResults: true },
  'openai-chat': { requestBytes: 28 * MB },
  google: { requestBytes: 28 * MB, refuses: 'image/gif', inResults: true },
  deepseek: { requestBytes: 28 * MB, refuses: 'application/pdf', seeing: /vision/i },
}

/** The most of the context that one file may take. Compaction could not keep a larger one. */
const CONTEXT_SHARE = 0.6

/** What a model reads in place of a file. */
export function notShown(path: string, why: string): string {
  return `[You cannot see ${JSON.stringify(path)}: ${why}.]`
}

/** Why this model cannot be shown this image or PDF, as a clause. */
export async function whyNoFile(file: Attachment, choice: ModelChoice): Promise<string | undefined> {
  const why = whyNotShown(file, choice, await findLocalServer(choice))
  return why ?? whyNoRoom('it', tokensOfFile(file), choice, await contextTokensOf(choice))
}

/** Why this model would lose the middle of a message with its text files, as a clause. */
export async function whyTooLong(text: string, choice: ModelChoice): Promise<string | undefined> {
  return whyNoRoom('with it, the message', tokensOf(text), choice, await contextTokensOf(choice))
}

/** Puts a line in place of each file that the model cannot be shown, which would still count towards a compaction. */
export function withShownFiles(
  result: EventOf<'tool-result'>,
  choice: ModelChoice,
  { server, contextTokens }: { server: LocalServer | undefined; contextTokens: number },
): EventOf<'tool-result'> {
  const lines = [result.text]
  const files: Attachment[] = []
  for (const file of result.files ?? []) {
    const why = whyNotShown(file, choice, server) ?? whyNoRoom('it', tokensOfFile(file), choice, contextTokens)
    if (why === undefined) files.push(file)
    else lines.push(notShown(file.path, why))
  }
  return { ...result, text: lines.join('\n'), files: files.length > 0 ? files : undefined }
}

function whyNoRoom(what: string, tokens: number, choice: ModelChoice, contextTokens: number): string | undefined {
  if (tokens <= contextTokens * CONTEXT_SHARE) return undefined
  return `${what} takes about ${tokens} tokens, too many for the context of ${choice.name} (${contextTokens})`
}

/** A model that nothing is known of is sent the file. If its API refuses that, the loop goes on without it. */
export function whyNotShown(
  file: FileData,
  { name, id, endpoint }: ModelChoice,
  server: LocalServer | undefined,
): string | undefined {
  const { requestBytes, imageBytes = requestBytes, imagePixels, refuses, seeing } = FILE_LIMITS[endpoint.api]
  if (server?.seesImages === false || seeing?.test(id) === false) return `${name} takes only text`
  if (file.mediaType === refuses || server?.refuses.includes(file.mediaType))
    return `${name} takes no ${file.mediaType.replace(/.*\//, '').toUpperCase()} files`
  const maxBytes = isPdf(file) ? requestBytes : imageBytes
  if (file.data.length > maxBytes) return `${name} takes no such file of over ${(maxBytes / MB) * 0.75} MB`
  if (imagePixels !== undefined && longestSideOf(file) > imagePixels)
    return `${name} takes no image with a side of over ${imagePixels} pixels`
  return undefined
}
