// Reads a message's attachments when it is accepted, so that the child gets them as they were then.

import { type Attachment, MAX_ATTACHMENT_BYTES, mediaTypeOf } from '../contract/attachment.ts'
import { type ErrorCode, messageOf, Refusal } from '../contract/errors.ts'
import type { Descriptor, EventOf } from '../contract/events.ts'
import { MAX_TEXT_BYTES } from '../contract/input-limits.ts'
import { scaledDown } from '../contract/large-images.ts'
import type { Driver } from '../contract/provider.ts'
import type { Sandboxes } from '../contract/sandbox.ts'
import type { Requester } from './requester.ts'
import { grantAttaching, sandboxOf } from './rights.ts'
import { decode } from '../util/decode.ts'
import { ellipsize } from '../util/text.ts'

const MAX_FILES = 20
const READ_IT_INSTEAD = 'Attach a part of it, or name a copy in the workspace in your text, for the agent to search.'

export type Content = Pick<EventOf<'message'>, 'text' | 'files'>

interface Draft {
  text: string
  paths: readonly string[] | undefined
  /** Of the child that the message is for. */
  driver: Driver
  descriptor: Descriptor
}

/** Text files become part of the message, so that every provider takes them. */
export async function attach(sandboxes: Sandboxes, caller: Requester, draft: Draft): Promise<Content> {
  const { text, paths = [], driver, descriptor } = draft
  if (paths.length === 0) return { text }
  grantAttaching(caller)
  if (paths.length > MAX_FILES)
    throw new Refusal('LIMIT_EXCEEDED', `files has over ${MAX_FILES} paths. Name the rest in the text, for it to read.`)
  const { context, agent } = caller
  const cwd = agent?.descriptor.cwd ?? context.workspace
  const scope = { cwd, sandbox: sandboxOf(caller), context, grants: agent?.grants }
  // The user's screenshot may lie anywhere. A child or a script attaches only what it may read.
  const anywhere = !agent && !caller.workflow && context.depth === 0
  let whole = text
  const files: Attachment[] = []
  let room = MAX_ATTACHMENT_BYTES

  for (const asked of new Set(paths)) {
    const refusal = (code: ErrorCode, why: string): Refusal =>
      new Refusal(code, `${JSON.stringify(ellipsize(asked, 300))} cannot be attached: ${why}`)
    const { path, bytes } = await sandboxes
      .read({ ...scope, path: asked, maxBytes: MAX_ATTACHMENT_BYTES, anywhere })
      .catch((error) => {
        throw error instanceof Refusal
          ? refusal(error.code, error.detail)
          : refusal('INVALID_ARGUMENT', messageOf(error))
      })
    const denial = await agent?.whyNot({ kind: 'file', what: path })
    if (denial !== undefined) throw refusal('UNAUTHORIZED', denial)
    room -= bytes.length
    if (room < 0) throw refusal('LIMIT_EXCEEDED', 'with it, the files are over 20 MB. Send it with another message.')
    const mediaType = mediaTypeOf(bytes)
    if (mediaType === undefined) {
      const content = decode(bytes)
      if (content.includes('\0') || (content.includes('\ufffd') && !bytes.includes('\ufffd')))
        throw refusal(
          'INVALID_ARGUMENT',
          'it is not UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image. Convert it to one.',
        )
      whole += `\n\n[Attached file ${JSON.stringify(path)}]\n${content}\n[End of the file]`
      const why =
        Buffer.byteLength(whole) > MAX_TEXT_BYTES
          ? 'with it, the text of the message is over 4 MB'
          : await driver.whyTooLong?.(whole, descriptor, context)
      if (why !== undefined) throw refusal('LIMIT_EXCEEDED', `${why}. ${READ_IT_INSTEAD}`)
      continue
    }
    const { file, remark } = await scaledDown({ path, mediaType, data: bytes.toString('base64') })
    if (remark !== undefined) whole += `\n\n${remark}`
    const why = driver.whyNoFile
      ? await driver.whyNoFile(file, descriptor, context)
      : `the provider "${descriptor.provider}" takes only text`
    if (why !== undefined) throw refusal('UNSUPPORTED_CAPABILITY', `${why}. Leave it out, or use another model.`)
    files.push(file)
  }
  return { text: whole, ...(files.length > 0 && { files }) }
}
