import type { Item } from '../items.ts'

export type ItemOf<Kind extends Item['kind']> = Extract<Item, { kind: Kind }>

/** One thing that the transcript shows. */
export type Block =
  | Exclude<Item, { kind: 'message' | 'call' | 'result' | 'started' | 'delivered' | 'changed' }>
  | (ItemOf<'message'> & { waiting?: boolean })
  | (ItemOf<'call'> & { result?: ItemOf<'result'> })

/** The transcript in reading order: a message where its turn began, and a result with its call. */
export function arrangeBlocks(items: Item[]): Block[] {
  const blocks: Block[] = []
  const inbox = new Map<string | undefined, ItemOf<'message'>>()
  const calls = new Map<string, Extract<Block, { kind: 'call' }>>()
  for (const item of items) {
    switch (item.kind) {
      case 'message':
        inbox.set(item.id, item)
        break
      case 'started': {
        const message = inbox.get(item.messageId)
        inbox.delete(item.messageId)
        if (message) blocks.push(message)
        break
      }
      case 'call': {
        const block = { ...item }
        calls.set(item.id, block)
        blocks.push(block)
        break
      }
      case 'result': {
        const block = calls.get(item.id)
        calls.delete(item.id)
        if (block) block.result = item
        else blocks.push({ ...item, kind: 'call', gist: '', fields: [], result: item })
        break
      }
      case 'ended':
        if (item.stopReason !== 'completed') blocks.push(item)
        break
      case 'settlement': {
        const before = blocks.at(-1)
        if (item.own && before?.kind === 'ended' && before.diagnostic === item.notice.diagnostic) blocks.pop()
        blocks.push(item)
        break
      }
      case 'delivered':
      case 'changed':
        break
      case 'words':
      case 'reasoning':
      case 'structured':
      case 'denied':
      case 'remark':
      case 'report':
      case 'checked':
      case 'returned':
        blocks.push(item)
        break
      default:
        // Items come from the build that served this page, so this is only for the type checker.
        item satisfies never
    }
  }
  return [...blocks, ...[...inbox.values()].map((message) => ({ ...message, waiting: true }))]
}

/** The agent's own notices among `shown` that its parent does not have yet. */
export function undelivered(shown: Block[], items: Item[]): string[] {
  const delivered = new Set(items.flatMap((item) => (item.kind === 'delivered' ? item.noticeIds : [])))
  const own = shown.flatMap((block) => ('own' in block && block.own ? [block.notice.notice_id] : []))
  return own.filter((id) => !delivered.has(id))
}
