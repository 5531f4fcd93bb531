// Translates what Codex's model saw into our entries.

import { type Attachment, mediaTypeOf } from '../../../runtime/contract/attachment.ts'
import type { Entry, Part } from '../../../runtime/contract/events.ts'
import { type ContentPart, isEncryptedSummary, isInput, type ResponseItem } from './response-items.ts'
import type { Window } from './snapshot.ts'

const ENCRYPTED = '[Encrypted by Codex, and left out.]'
const ENCRYPTED_SUMMARY = '[Of the work before this point only the requests are left: Codex encrypted its summary.]'

/** In place of an encrypted summary, they have the history that it was made from. */
export function entriesOf(window: Window): Entry[] {
  const { items, kept, replaced } = window
  const names = new Map(items.flatMap((item) => (isCall(item) ? [[item.call_id, nameOf(item)]] : [])))
  const translate = (some: ResponseItem[]): Entry[] => joinResponses(some.flatMap((item) => entryOf(item, names) ?? []))
  const since = translate(items.slice(kept))
  return [...(replaced?.items.length ? entriesOf(replaced) : asSummary(translate(items.slice(0, kept)))), ...since]
}

/** Whether `entriesOf` lacks something that the model could read. */
export function hasEncrypted(window: Window): boolean {
  const { items, kept, replaced } = window
  const isLost = (item: ResponseItem): boolean =>
    isEncryptedSummary(item) || partsOf(item).some(({ type }) => type === 'encrypted_content')
  return replaced?.items.length ? hasEncrypted(replaced) || items.slice(kept).some(isLost) : items.some(isLost)
}

function isCall({ type }: ResponseItem): boolean {
  return type === 'function_call' || type === 'custom_tool_call' || type === 'local_shell_call'
}

function nameOf({ namespace, name }: ResponseItem): string {
  return [namespace, name ?? 'shell'].filter(Boolean).join('__')
}

function partsOf({ content, output = content ?? [] }: ResponseItem): ContentPart[] {
  return typeof output === 'string' ? [{ type: 'input_text', text: output }] : output
}

function entryOf(item: ResponseItem, names: Map<ResponseItem['call_id'], string>): Entry | undefined {
  const said = (part: Part): Entry => ({ type: 'assistant', parts: [part] })
  const { type, call_id: id } = item
  if (isEncryptedSummary(item)) return { type: 'nudge', text: ENCRYPTED_SUMMARY }
  if (type === 'web_search_call') return said({ type: 'text', text: `[Web search: ${JSON.stringify(item.action)}]` })
  if (id && isCall(item)) return said({ type: 'tool-call', id, name: nameOf(item), input: inputOf(item) })
  const content = contentOf(partsOf(item))
  if (item.output !== undefined)
    return id ? { type: 'tool-result', id, name: names.get(id) ?? 'tool', ...content } : { type: 'input', ...content }
  if (isInput(item)) return { type: 'input', ...content }
  if (type !== 'message') return undefined
  return item.role === 'user' ? { type: 'nudge', text: content.text } : said({ type: 'text', text: content.text })
}

/** A script or a patch is free text, where every other API wants an object. */
function inputOf(call: ResponseItem): string {
  return typeof call.arguments === 'string' ? call.arguments : JSON.stringify(call.action ?? { input: call.input })
}

function contentOf(parts: ContentPart[]): { text: string; files?: Attachment[] } {
  const texts: string[] = []
  const files: Attachment[] = []
  for (const { type, text, image_url } of parts) {
    const file = imageAt(image_url)
    if (file) files.push(file)
    else texts.push(text ?? (type === 'encrypted_content' ? ENCRYPTED : `[${type} left out]`))
  }
  const text = texts.reduce((all, next) => (all === '' || all.endsWith('\n') ? all + next : `${all}\n${next}`), '')
  return files.length > 0 ? { text, files } : { text }
}

function imageAt(url = ''): Attachment | undefined {
  const start = /^data:[^,]*;base64,/.exec(url)?.[0]
  const data = start ? url.slice(start.length) : ''
  const mediaType = mediaTypeOf(Buffer.from(data.slice(0, 16), 'base64'))
  return mediaType && { path: 'image', mediaType, data }
}

/** Codex has an item for each part of a response. */
function joinResponses(entries: Entry[]): Entry[] {
  const joined: Entry[] = []
  for (const entry of entries) {
    const last = joined.at(-1)
    if (entry.type === 'assistant' && last?.type === 'assistant') last.parts.push(...entry.parts)
    else joined.push(entry)
  }
  return joined
}

/** A compaction leaves the user's messages and a summary, which are one entry for us. */
function asSummary(entries: Entry[]): Entry[] {
  const texts: string[] = []
  const files: Attachment[] = []
  for (const entry of entries) {
    if (entry.type !== 'input' && entry.type !== 'nudge') break
    texts.push(entry.text)
    if (entry.type === 'input') files.push(...(entry.files ?? []))
  }
  if (texts.length === 0) return entries
  const summary = texts.join('\n\n')
  return [{ type: 'compacted', summary, ...(files.length > 0 && { files }) }, ...entries.slice(texts.length)]
}
