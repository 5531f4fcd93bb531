// Gives a fork's new thread its history.

import type { Attachment } from '../../../runtime/contract/attachment.ts'
import type { Seed } from '../../../runtime/contract/conversation.ts'
import { Refusal } from '../../../runtime/contract/errors.ts'
import type { Entry, Part } from '../../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../../runtime/contract/provider.ts'
import type { AppServer } from '../app-server.ts'
import { native, nativeItems } from './native.ts'
import type { ContentPart, ResponseItem } from './response-items.ts'

const SOURCE_GONE_NOTE =
  'Codex no longer has the thread that it was forked from, so it got our copy of that conversation, without the reasoning.'

/** Does nothing for a child that is no fork. */
export async function seedThread({ rpc }: AppServer, threadId: string, launch: Launch, turn: Turn): Promise<void> {
  const seed = launch.seed?.()
  if (!seed) return
  const items = (await ownItems(seed, turn)) ?? seed.entries.flatMap(itemsOf)
  if (items.length > 0) await rpc.request('thread/inject_items', { threadId, items })
}

async function ownItems(seed: Seed, turn: Turn): Promise<ResponseItem[] | undefined> {
  const from = native.safeParse(seed.native).data
  if (!from) return undefined
  // Not the turn's signal: a thread goes on loading after an interrupt, for the next turn.
  const items = await nativeItems(from, new AbortController().signal).catch((error) =>
    error instanceof Refusal ? undefined : Promise.reject(error),
  )
  if (!items) turn.record({ type: 'note', text: SOURCE_GONE_NOTE })
  return items
}

/** No item has an id: the API would look for it, and for its reasoning, among its own responses. */
function itemsOf(entry: Entry): ResponseItem[] {
  switch (entry.type) {
    case 'input':
      return [fromUser(entry.text, entry.files)]
    case 'nudge':
      return [fromUser(entry.text)]
    case 'compacted':
      return [fromUser(entry.summary, entry.files)]
    case 'assistant':
      return entry.parts.flatMap(fromModel)
    case 'tool-result': {
      const text = entry.isError ? `Error: ${entry.text}` : entry.text
      const output = entry.files?.length ? contentOf(text, entry.files) : text
      return [{ type: 'function_call_output', call_id: entry.id, output }]
    }
  }
}

function fromUser(text: string, files?: Attachment[]): ResponseItem {
  return { type: 'message', role: 'user', content: contentOf(text, files) }
}

function fromModel(part: Part): ResponseItem[] {
  if (part.type === 'reasoning') return []
  if (part.type === 'tool-call')
    return [{ type: 'function_call', call_id: part.id, name: part.name, arguments: part.input }]
  return [{ type: 'message', role: 'assistant', content: [{ type: 'output_text', text: part.text }] }]
}

function contentOf(text: string, files: Attachment[] = []): ContentPart[] {
  const images = files.map(({ mediaType, data }) => ({
    type: 'input_image',
    image_url: `data:${mediaType};base64,${data}`,
  }))
  return [{ type: 'input_text', text }, ...images]
}
