// Replays a thread's records, to learn what its model saw at one point.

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

export type Point = { call: PendingCall } | { records: number } | 'finished turns'

/** Undefined if the thread has no such point. */
export async function snapshotAt(
  point: Point,
  rollout: Rollout,
  reading: { among: Rollout[]; signal: AbortSignal },
): Promise<Snapshot | undefined> {
  const replay = new Replay()
  let found: Mark | undefined
  await readRollout(rollout, reading, (record) => {
    const before = replay.mark()
    replay.apply(record)
    if (point === 'finished turns') {
      if (!replay.isInTurn) found = replay.mark()
      else if (record.type === 'task_started') found = before
    } else if ('records' in point ? replay.records === point.records : replay.isCall(record, point.call))
      found = replay.mark()
  })
  if (!found) return undefined
  const { window, length, ...rest } = found
  return { ...window, items: window.items.slice(0, length), ...rest }
}

/** Cheap to make, since a window's items are only added to. */
type Mark = Omit<Snapshot, keyof Window> & { window: Window; length: number }

class Replay {
  records = 0
  isInTurn = false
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

  isCall(record: RolloutRecord, { turnId, itemId, callId }: PendingCall): boolean {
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
        this.isInTurn = true
        break
      case 'task_complete':
      case 'turn_aborted':
        this.isInTurn = false
        break
      case 'response_item':
        this.add(record.item)
        break
      case 'compacted':
        this.compact(record)
        break
      case 'thread_rolled_back':
        this.rollBack(record.num_turns)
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
