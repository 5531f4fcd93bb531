// A transcript is a tree: a rewind begins a branch, a compaction a new root, and each result hangs from its own call.
// This finds what the model had been sent at one row of it.

import * as z from 'zod'
import { Refusal } from '../../../runtime/contract/errors.ts'
import { paced } from '../../../runtime/util/paced.ts'
import { callsIn, resultsIn, type Row, rowsBackwards } from './rows.ts'

/** The last row of a conversation. */
export const cut = z.object({ file: z.string(), uuid: z.string() })
export type Cut = z.infer<typeof cut>

/** What the user or the work added. The other attachments describe the source's own tools, rules and folder. */
const CONTENT = new Set(
  [
    'queued_command file directory mcp_resource pdf_reference compact_file_reference edited_text_file',
    'selected_lines_in_ide opened_file_in_ide diagnostics plan_file_reference invoked_skills relevant_memories',
    'hook_additional_context hook_success teammate_mailbox',
  ].flatMap((line) => line.split(' ')),
)

function isBoundary({ subtype }: Row): boolean {
  return subtype === 'compact_boundary'
}

function isContent({ type, message, attachment }: Row): boolean {
  if (attachment) return CONTENT.has(attachment.type)
  // It gives this name to a message of its own, such as an API error.
  return (type === 'user' || type === 'assistant') && message !== undefined && message.model !== '<synthetic>'
}

/** The rows up to a cut, of which no more are read than are asked for. */
class Tree {
  /** Newest first. */
  readonly rows = new Map<string, Row>()
  forkedAt?: string
  private readonly unread: AsyncGenerator<Row, void>

  constructor(private readonly last: Cut) {
    this.unread = rowsBackwards(last.file)
  }

  async readUntil(isWanted: (row: Row) => boolean): Promise<Row | undefined> {
    for (;;) {
      const { done, value: row } = await this.unread.next()
      if (done) return undefined
      this.forkedAt ??= row.parentLastUuid
      if (row.uuid === undefined || this.rows.has(row.uuid)) continue
      if (this.rows.size === 0 && row.uuid !== this.last.uuid) continue
      this.rows.set(row.uuid, row)
      if (isWanted(row)) return row
    }
  }

  async get(uuid: string): Promise<Row> {
    const row = this.rows.get(uuid) ?? (await this.readUntil((each) => each.uuid === uuid))
    if (row) return row
    throw new Refusal(
      'NOT_RESUMABLE',
      `Claude Code's transcript ${this.last.file} lacks a part of the conversation, so it cannot be forked. Compact that conversation first, or put what matters in the prompt.`,
    )
  }

  async close(): Promise<void> {
    await this.unread.return()
  }
}

/** A row's parent, with the messages that the last compaction kept moved to their place behind its anchor. */
async function parentsIn(tree: Tree): Promise<(row: Row) => string | undefined> {
  const { preservedMessages, preservedSegment } = (await tree.readUntil(isBoundary))?.compactMetadata ?? {}
  const anchor = (preservedMessages ?? preservedSegment)?.anchorUuid
  const kept = preservedMessages?.uuids ?? (preservedSegment ? [preservedSegment.headUuid] : [])
  const tail = preservedMessages ? kept.at(-1) : preservedSegment?.tailUuid
  const moved = new Map(kept.map((uuid, index) => [uuid, kept[index - 1] ?? anchor]))
  return ({ uuid = '', parentUuid }) =>
    moved.get(uuid) ?? (parentUuid === anchor ? tail : undefined) ?? parentUuid ?? undefined
}

/** Oldest first. */
async function lineOf(tree: Tree, last: string): Promise<Row[]> {
  const parentOf = await parentsIn(tree)
  const line = new Set<Row>()
  for (let uuid: string | undefined = last; uuid !== undefined; ) {
    const row: Row = await tree.get(uuid)
    if (line.has(row)) break
    line.add(row)
    uuid = parentOf(row)
  }
  return [...line].reverse()
}

/** Adds the parallel calls and their results that hang beside the line, and puts each response before its results. */
async function withParallelCalls(line: Row[], { rows }: Tree): Promise<Row[]> {
  const inOrder = [...rows.values()].reverse()
  const position = new Map(inOrder.map((row, index) => [row, index]))
  const children = new Map<Row['parentUuid'], Row[]>()
  for (const row of inOrder) children.set(row.parentUuid, [...(children.get(row.parentUuid) ?? []), row])
  const onLine = new Set(line)

  function responseFrom(first: Row): Row[] {
    const family = new Set([first])
    const belongs = (row: Row): boolean =>
      row.type === 'assistant'
        ? row.message?.id !== undefined && row.message.id === first.message?.id
        : row.type !== 'user' || row.isMeta === true || resultsIn(row).length > 0
    const beside = new Set<Row>()
    for (const row of family) {
      for (const child of (children.get(row.uuid) ?? []).filter(belongs)) {
        family.add(child)
        // Anything else that leaves the line was rewound.
        if (!onLine.has(child) && (beside.has(row) || child.type === 'assistant' || resultsIn(child).length > 0))
          beside.add(child)
      }
    }
    const sorted = [...family].sort((a, b) => (position.get(a) ?? 0) - (position.get(b) ?? 0))
    const response = sorted.filter(({ type }) => type === 'assistant')
    const open = new Set(response.flatMap(callsIn))
    // A resumed session may have answered a call again.
    const candidates = [...sorted.filter((row) => onLine.has(row)), ...beside]
    const results = new Set(candidates.filter((row) => resultsIn(row).filter((id) => open.delete(id)).length > 0))
    const added = sorted.filter((row) => beside.has(row) && resultsIn(row).length === 0)
    return [...response, ...sorted.filter((row) => results.has(row)), ...added]
  }

  const all = new Set<Row>()
  for await (const row of paced(line)) {
    if (!all.has(row)) for (const each of row.type === 'assistant' ? responseFrom(row) : [row]) all.add(each)
  }
  return [...all]
}

/** For the transcript of a subagent, that of its session. */
export function sessionFileOf(file: string): string {
  return file.replace(/(?<=[\da-f-]{36})[\\/]subagents[\\/].*$/, '.jsonl')
}

/** The conversation up to and with that row, oldest first. Throws a `Refusal` if a part of it is missing. */
export async function branchAt({ file, uuid }: Cut): Promise<Row[]> {
  const tree = new Tree({ file, uuid })
  try {
    const line = await lineOf(tree, uuid)
    const own = (await withParallelCalls(line, tree)).filter(isContent)
    if (tree.forkedAt === undefined || line.some(isBoundary) || sessionFileOf(file) === file) return own
    return [...(await branchAt({ file: sessionFileOf(file), uuid: tree.forkedAt })), ...own]
  } finally {
    await tree.close()
  }
}
