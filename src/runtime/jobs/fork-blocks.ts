// Reads another program's entries as the units that a history is cut by, and writes those so that every API takes them.

import type { Attachment } from '../contract/attachment.ts'
import { UNANSWERED } from '../contract/conversation.ts'
import type { Entry, Part } from '../contract/events.ts'
import { bytesOf, clip } from '../util/clip.ts'
import { objectIn } from '../util/coerce.ts'
import { paced } from '../util/paced.ts'
import { quote } from '../util/text.ts'

/** What a role, an id and a tool's name add to a text. */
export const FRAMING_BYTES = 80

export interface Passage {
  text: string
  files?: Attachment[]
}

interface Call {
  name: string
  input: string
  result?: Passage & { isError?: boolean }
}

/** A `request` is the user's words or the summary of them, and a `remark` the program's own. */
export type Block = ({ kind: 'request' | 'remark' } & Passage) | { kind: 'step'; text: string; calls: Call[] }

/** Since the last compaction. Reasoning is dropped, and so is a result whose call is not there. */
export async function blocksOf(entries: readonly Entry[]): Promise<Block[]> {
  const blocks: Block[] = []
  const unanswered = new Map<string, Call>()
  const start = entries.findLastIndex(({ type }) => type === 'compacted')
  for await (const entry of paced(entries.slice(Math.max(0, start)))) {
    if (entry.type === 'compacted') blocks.push({ kind: 'request', text: entry.summary, files: entry.files })
    else if (entry.type === 'input') blocks.push({ kind: 'request', text: entry.text, files: entry.files })
    else if (entry.type === 'nudge') blocks.push({ kind: 'remark', text: entry.text })
    else if (entry.type === 'tool-result') {
      const call = unanswered.get(entry.id)
      if (call) call.result = { text: entry.text, files: entry.files, isError: entry.isError }
      unanswered.delete(entry.id)
    } else {
      const text = entry.parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n')
      const calls = entry.parts.flatMap((part) => {
        if (part.type !== 'tool-call') return []
        const call = { name: part.name, input: part.input }
        unanswered.set(part.id, call)
        return call
      })
      blocks.push({ kind: 'step', text, calls })
    }
  }
  return blocks.filter(
    (block) => block.text.trim() !== '' || (block.kind === 'step' ? block.calls : block.files)?.length,
  )
}

export function passagesOf(block: Block): Passage[] {
  return block.kind === 'step' ? block.calls.flatMap(({ result }) => result ?? []) : [block]
}

/** The size of each text in it. */
export function sizesOf(block: Block): number[] {
  const calls = block.kind === 'step' ? block.calls : []
  return [block.text, ...calls.flatMap(({ input, result }) => [input, result?.text ?? UNANSWERED])].map(bytesOf)
}

/** Half of a character is no JSON to some APIs. */
function sendable(text: string, bytes: number): string {
  return clip(text, bytes).replace(/\p{Surrogate}/gu, '\ufffd')
}

function nameFor(name: string): string {
  return name
    .replace(/[^\w-]/g, '_')
    .replace(/^(?![A-Za-z_])/, '_')
    .slice(0, 64)
}

function inputFor(input: string, bytes: number): string {
  const value = (bytesOf(input) <= bytes ? objectIn(input) : undefined) ?? { input: clip(input, bytes) }
  return JSON.stringify(value, (_, each: unknown) => (typeof each === 'string' ? sendable(each, Infinity) : each))
}

/** Writes entries in which the roles alternate and each call has its result. */
export class SeedWriter {
  readonly entries: Entry[] = []
  private calls = 0

  constructor(private readonly shown: ReadonlySet<Attachment>) {}

  /** No text of it keeps more than `bytes`. */
  add(block: Block, bytes: number): void {
    if (block.kind === 'step') return this.addStep(block.text, block.calls, bytes)
    const { text, files } = this.passageFor(block, bytes)
    this.addInput(block.kind === 'request' ? text : `[From the program, not from the user:]\n${quote(text)}`, files)
  }

  addInput(text: string, files: Attachment[] = []): void {
    const last = this.entries.at(-1)
    const input = last?.type === 'input' ? last : { type: 'input' as const, text: '', files: undefined }
    if (input !== last)
      this.entries.push(last?.type === 'tool-result' ? Object.assign(input, { isMidTurn: true }) : input)
    input.text = [input.text, text].filter(Boolean).join('\n\n')
    if (files.length > 0) input.files = [...(input.files ?? []), ...files]
  }

  private addStep(text: string, calls: Call[], bytes: number): void {
    if (this.entries.length === 0) this.addInput('[The conversation begins here.]')
    const parts: Part[] = text.trim() === '' ? [] : [{ type: 'text', text: sendable(text, bytes) }]
    const results = calls.map(({ name, input, result = { text: UNANSWERED } }): Entry => {
      // Nine letters and digits suit every API.
      const call = { id: `f${String(this.calls++).padStart(8, '0')}`, name: nameFor(name) }
      parts.push({ type: 'tool-call', ...call, input: inputFor(input, bytes) })
      return { type: 'tool-result', ...call, ...this.passageFor(result, bytes), isError: result.isError }
    })
    const last = this.entries.at(-1)
    if (last?.type === 'assistant') last.parts.push(...parts)
    else this.entries.push({ type: 'assistant', parts })
    this.entries.push(...results)
  }

  private passageFor({ text, files: all = [] }: Passage, bytes: number): Passage {
    const files = all.filter((file) => this.shown.has(file))
    const missing = all.length > files.length ? `[Images or PDFs left out here: ${all.length - files.length}]` : ''
    const lines = [sendable(text, bytes), missing].filter((line) => line.trim() !== '')
    return { text: lines.join('\n') || '(empty)', ...(files.length > 0 && { files }) }
  }
}
