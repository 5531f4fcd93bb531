// Turns an MCP tool's result into text and files for the model.

import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js'
import { type Attachment, MAX_ATTACHMENT_BYTES, mediaTypeOf } from '../../../runtime/contract/attachment.ts'

/** `tool` names the files, which have no path. */
export function contentOf(
  { content, structuredContent }: CallToolResult,
  tool: string,
): { text: string; files: Attachment[] } {
  const files: Attachment[] = []
  let bytesLeft = MAX_ATTACHMENT_BYTES

  const attach = (what: string, base64: string): string => {
    const bytes = Buffer.from(base64, 'base64')
    const mediaType = mediaTypeOf(bytes)
    if (!mediaType) return `[${what} left out: only text, PDFs and PNG, JPEG, GIF or WebP images can be shown]`
    if (bytes.length > bytesLeft)
      return `[${what} left out: a result's files may hold ${MAX_ATTACHMENT_BYTES / 2 ** 20} MB]`
    bytesLeft -= bytes.length
    const path = `${tool} file ${files.length + 1}`
    files.push({ path, mediaType, data: bytes.toString('base64') })
    return `[${path}: ${what}]`
  }

  const textOf = (block: ContentBlock): string => {
    if (block.type === 'text') return block.text
    if (block.type === 'resource_link') return `[link to ${block.uri}] ${block.description ?? block.name}`
    if (block.type !== 'resource') return attach(block.mimeType, block.data)
    const { resource } = block
    return 'text' in resource ? `[${resource.uri}]\n${resource.text}` : attach(resource.uri, resource.blob)
  }

  // If there is also text, the protocol has it repeat the structured value, so that is not added again.
  const value =
    structuredContent && !content.some(({ type }) => type === 'text') ? [JSON.stringify(structuredContent)] : []
  return { text: [...value, ...content.map(textOf)].join('\n'), files }
}
