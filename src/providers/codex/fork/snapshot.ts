// Replays a thread's records, to learn what its model saw at one point.

import { idsIn } from '../prompt.ts'
import { isEncryptedSummary, isInput, isSetting, type ResponseItem } from './response-items.ts'
import { type Rollout, type RolloutRecord, readRollout } from './rollout.ts'

/** What a model is sent between two compactions. */
export interface Window {
  items: ResponseItem[]
  /** How many of them the compaction left. */
  kept: number
  /** The window that an encrypted summary stands for. */
  replaced?: Window
}

export interface Snapshot extends Window {
  /** How many records lead up to it. Files only grow, so this names the point for good. */
  records: number
  /** By its id in Codex's configuration. */
  provider?: string
  model?: string
}

/** A call that is waiting for us. An endpoint may use an id again, so it counts only within its turn. */
export interface PendingCall {
  turnId?: string
  /** The model's call: under code mode, that of the script which calls us. */
  itemId?: string
  callId?: string
}

/** `before` is the id of a turn of ours. Without one, it is the thread's end. */
export type Point = { call: PendingCall } | { records: number } | { before: string | undefined }

/** Undefined if the thread has no such point. */
export async function snapshotAt(
  point: Point,
  rollout: Rollout,
  reading: { among: Rollout[]; signal: AbortSignal },
): Promise<Snapshot | undefined> {
  const replay = new Replay()
  let found: Mark | undefined
  await readRollout(rollout, reading, (record) => {
    replay.apply(record)
    found = replay.markAt(point, record) ?? found
  })
  if ('before' in point) found ??= point.before === undefined ? replay.mark() : replay.finished()
  if (!found) return undefined
  const { window, length, ...rest } = found
  return { ...window, items: window.items.slice(0, length), ...rest }
}

/** Cheap to make, since a window's items are only added to. */
type Mark = Omit<Snapshot, keyof Window> & { window: Window; length: number }

class Replay {
  private records = 0
  /** Where Codex's open turn began. */
  private turnStart?: Mark
  private window: Window = { items: [], kept: 0 }
  private turnId?: string
  private provider?: string
  private model?: string
  /** Where each input began. That keeps every window in memory, so it is absent if no rollback can come. */
  private inputs?: Mark[]

  mark(): Mark {
    const { window, records, provider, model } = this
    return { window, length: window.items.length, records, provider, model }
  }

  /** The end of Codex's last finished turn. */
  finished(): Mark {
    return this.turnStart ?? this.mark()
  }

  /** Present if the record that was just applied shows where the point is. */
  markAt(point: Point, record: RolloutRecord): Mark | undefined {
    if ('records' in point) return this.records === point.records ? this.mark() : undefined
    if ('call' in point) return this.isCall(record, point.call) ? this.mark() : undefined
    // A turn of ours can take several of Codex's. Its first message has its id.
    const opens = record.type === 'item_completed' && idsIn(record.item.client_id).some((id) => id === point.before)
    return opens ? this.finished() : undefined
  }

  private isCall(record: RolloutRecord, { turnId, itemId, callId }: PendingCall): boolean {
    if (record.type !== 'response_item' || (turnId !== undefined && turnId !== this.turnId)) return false
    const { id, call_id, output } = record.item
    return output === undefined && ((!!itemId && id === itemId) || (!!callId && call_id === callId))
  }

  apply(record: RolloutRecord): void {
    this.records += 1
    switch (record.type) {
      case 'session_meta':
        this.provider = record.model_provider ?? undefined
        if (record.history_mode !== 'paginated') this.inputs ??= []
        break
      case 'thread_settings_applied':
        this.provider = record.thread_settings.model_provider_id
        break
      case 'turn_context':
        this.model = record.model
        break
      case 'task_started':
        this.turnId = record.turn_id
        this.turnStart = this.mark()
        break
      case 'task_complete':
      case 'turn_aborted':
        this.turnStart = undefined
        break
      case 'response_item':
        this.add(record.item)
        break
      case 'compacted':
        this.compact(record)
        break
      case 'thread_rolled_back':
        this.rollBack(record.num_turns)
        break
      case 'item_completed':
    }
  }

  private add(item: ResponseItem): void {
    if (isInput(item)) this.inputs?.push(this.mark())
    if (!isSetting(item)) this.window.items.push(item)
    // The API refuses reasoning without the call that it led to.
    else if (item.type === 'tool_search_call') {
      const { items } = this.window
      const end = items.findLastIndex(({ type }) => type !== 'reasoning') + 1
      this.window = { ...this.window, items: items.slice(0, end) }
    }
  }

  private compact({ message, replacement_history }: Extract<RolloutRecord, { type: 'compacted' }>): void {
    const { items: earlier, kept } = this.window
    const summary = { type: 'message', role: 'user', content: [{ type: 'input_text', text: message }] }
    const items = replacement_history?.filter((item) => !isSetting(item)) ?? [...earlier.filter(isInput), summary]
    const replaced = items.some(isEncryptedSummary) ? { items: earlier, kept } : undefined
    this.window = { items, kept: items.length, replaced }
  }

  /** Older releases logged this, where newer ones begin a new file. */
  private rollBack(turns: number): void {
    const [first] = (turns > 0 && this.inputs?.splice(-turns)) || []
    if (first) this.window = { ...first.window, items: first.window.items.slice(0, first.length) }
  }
}
