// Turns an MCP tool's result into text for the model.

import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/sdk/types.js'

function textOfBlock(block: ContentBlock): string {
  if (block.type === 'text') return block.text
  if (block.type === 'resource_link') return `[link to ${block.uri}] ${block.description ?? block.name}`
  if (block.type !== 'resource') return `[${block.mimeType} left out: only text can be shown]`
  const { resource } = block
  return 'text' in resource ? `[${resource.uri}]\n${resource.text}` : `[${resource.uri} left out: it is not text]`
}

export function textOfResult({ content, structuredContent }: CallToolResult): string {
  // If there is also text, the protocol has it repeat the structured value, so that is not added again.
  const value =
    structuredContent && !content.some(({ type }) => type === 'text') ? [JSON.stringify(structuredContent)] : []
  return [...value, ...content.map(textOfBlock)].join('\n')
}
