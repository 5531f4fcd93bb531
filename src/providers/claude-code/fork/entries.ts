// Translates the rows of a transcript into our entries.

import { type Attachment, attachment } from '../../../runtime/contract/attachment.ts'
import type { Entry, Part } from '../../../runtime/contract/events.ts'
import { isRecord } from '../../../runtime/util/is-record.ts'
import { paced } from '../../../runtime/util/paced.ts'
import { withoutPrefix } from '../tools.ts'
import { type Block, blocks, resultsIn, type Row } from './rows.ts'

/** Text that Claude Code puts among the user's. */
const ITS_OWN_WORDS =
  /^\s*(<(system-reminder|local-command-\w+|bash-std\w+|task-notification|ide_\w+)>|\[Request interrupted)/

function textsOf(content: Block[]): string[] {
  return content.flatMap(({ type, text }) => (type === 'text' && typeof text === 'string' ? text : []))
}

function filesOf(content: Block[]): { files?: Attachment[] } {
  const files = content.flatMap(({ type, source }) => {
    if (!isRecord(source)) return []
    const file = { path: `${type} from the conversation`, mediaType: source.media_type, data: source.data }
    return attachment.safeParse(file).data ?? []
  })
  return files.length > 0 ? { files } : {}
}

/** Reasoning is left out: no other program could send it on. */
function partsOf({ type, text, id, name, input }: Block): Part[] {
  if (type === 'text') return [{ type, text: String(text) }]
  if (type !== 'tool_use') return []
  return [{ type: 'tool-call', id: String(id), name: withoutPrefix(String(name)), input: JSON.stringify(input ?? {}) }]
}

function wordsOf(content: Block[], isUsers: boolean): Entry[] {
  const texts = textsOf(content)
  const users = texts.filter((text) => isUsers && !ITS_OWN_WORDS.test(text))
  const others = texts.filter((text) => !users.includes(text))
  const attached = filesOf(content)
  const entries: Entry[] = others.map((text) => ({ type: 'nudge', text }))
  if (users.length > 0 || attached.files) entries.push({ type: 'input', text: users.join('\n\n'), ...attached })
  return entries
}

function attached({ attachment: given, rendered = [] }: Row): Entry[] {
  const isUsers = given?.type === 'queued_command' && given.commandMode === 'prompt' && !given.isMeta
  const prompt = isUsers ? blocks.safeParse(given.prompt).data : undefined
  if (!prompt) return rendered.flatMap(({ content }) => wordsOf(content, false))
  return wordsOf(prompt, true).map((entry) => (entry.type === 'input' ? { ...entry, isMidTurn: true } : entry))
}

export async function entriesOf(rows: Row[]): Promise<Entry[]> {
  const entries: Entry[] = []
  const names = new Map<unknown, string>()
  for await (const row of paced(rows)) {
    const content = row.message?.content ?? []
    const last = entries.at(-1)
    if (row.attachment) entries.push(...attached(row))
    else if (row.type === 'assistant') {
      const parts = content.flatMap(partsOf)
      for (const part of parts) if (part.type === 'tool-call') names.set(part.id, part.name)
      // Each block of a response has a row of its own.
      if (last?.type === 'assistant') last.parts.push(...parts)
      else if (parts.length > 0) entries.push({ type: 'assistant', parts })
    } else if (row.isCompactSummary && !last) entries.push({ type: 'compacted', summary: textsOf(content).join('\n') })
    else {
      for (const { type, tool_use_id: id, content: given, is_error: isError } of content) {
        if (type !== 'tool_result') continue
        const result = blocks.safeParse(given).data ?? []
        const call = { id: String(id), name: names.get(id) ?? '', ...(isError === true && { isError }) }
        entries.push({ type: 'tool-result', ...call, text: textsOf(result).join('\n'), ...filesOf(result) })
      }
      const isAdded = row.isMeta || row.isCompactSummary || (row.origin && row.origin.kind !== 'human')
      // Beside a result stands the task of a subagent that was forked, or what the user said in refusing the call.
      entries.push(...wordsOf(content, !isAdded || resultsIn(row).length > 0))
    }
  }
  return entries
}
