import type { Now, OpenCall, Wait } from '../../../runtime/contract/now.ts'
import type { Item } from '../items.ts'

export type ItemOf<Kind extends Item['kind']> = Extract<Item, { kind: Kind }>

/** One thing that the transcript shows. */
export type Block =
  | ItemOf<'report' | 'settlement' | 'checked' | 'returned' | 'ended' | 'run' | 'phase' | 'logged' | 'failure'>
  | { kind: 'reasoning' | 'structured' | 'denied' | 'remark'; key: string; text: string }
  | { kind: 'words'; key: string; text: string; isGrowing?: boolean }
  | (ItemOf<'message'> & { fate: 'ran' | 'joined' | 'queued' | 'parked' | 'withdrawn' })
  | (ItemOf<'call'> & { result?: ItemOf<'result'>; running?: OpenCall })
  | (ItemOf<'request'> & { outcome: 'open' | 'lapsed' | ItemOf<'decided'> })
  | { kind: 'pending'; key: string; wait?: Wait }

export type BlockOf<Kind extends Block['kind']> = Extract<Block, { kind: Kind }>

export interface Arranged {
  blocks: Block[]
  /** The messages that it has not read, in the order in which it will. */
  waiting: Block[]
  /** The key that the next words will have, so that they take the place of their own stream. */
  wordsKey: string
}

/** The transcript in reading order: a message where the agent read it, and a result or a decision with what asked for it. */
export function arrangeBlocks(items: Item[]): Arranged {
  const blocks: Block[] = []
  const inbox = new Map<string | undefined, ItemOf<'message'>>()
  const calls = new Map<string, BlockOf<'call'>>()
  const requests = new Map<string, BlockOf<'request'>>()
  /** It began the open turn, and stays in the inbox until its program confirms it. */
  let offered: BlockOf<'message'> | undefined
  let isParked = false
  let words = 0
  const take = (id: string | undefined, fate: BlockOf<'message'>['fate']): void => {
    const message = inbox.get(id)
    inbox.delete(id)
    if (id === offered?.id) offered = undefined
    else if (message) blocks.push({ ...message, fate })
  }
  for (const item of items) {
    switch (item.kind) {
      case 'message':
        inbox.set(item.id, item)
        isParked = false
        break
      case 'interrupted':
        isParked = true
        break
      case 'started': {
        take(item.messageId, 'ran')
        const message = inbox.get(item.offered)
        if (message) blocks.push((offered = { ...message, fate: 'ran' }))
        break
      }
      case 'joined':
        for (const id of item.ids) take(id, 'joined')
        break
      case 'withdrawn':
        take(item.messageId, 'withdrawn')
        break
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
      case 'request': {
        const block: BlockOf<'request'> = { ...item, outcome: 'open' }
        requests.set(item.id, block)
        blocks.push(block)
        break
      }
      case 'decided': {
        const block = requests.get(item.id)
        requests.delete(item.id)
        if (block) block.outcome = item
        break
      }
      case 'ended':
        // It was never read, so it waits again.
        if (offered) blocks.splice(blocks.lastIndexOf(offered), 1)
        offered = undefined
        for (const block of requests.values()) block.outcome = 'lapsed'
        requests.clear()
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
        blocks.push({ kind: 'words', key: `words ${words++}`, text: item.text })
        break
      case 'reasoning':
      case 'structured':
      case 'denied':
      case 'remark':
        blocks.push({ ...item, kind: item.kind })
        break
      case 'report':
      case 'checked':
      case 'returned':
      case 'run':
      case 'phase':
      case 'logged':
      case 'failure':
        blocks.push(item)
        break
      default:
        // Items come from the build that served this page, so this is only for the type checker.
        item satisfies never
    }
  }
  const waiting = [...inbox.values()]
    .filter(({ id }) => id !== offered?.id)
    .sort((a, b) => Number(!a.role) - Number(!b.role))
    .map((message): Block => ({ ...message, fate: isParked ? 'parked' : 'queued' }))
  return { blocks, waiting, wordsKey: `words ${words}` }
}

/** Adds what a live agent is doing at this moment. */
export function withLive({ blocks, waiting, wordsKey }: Arranged, now: Now | undefined): Block[] {
  const { calls = [], text, text_skipped: skipped, wait } = now ?? {}
  // A model may give a call the id of an earlier one.
  const running = new Map(calls.map((call) => [blocks.findLast((each) => 'id' in each && each.id === call.id), call]))
  const logged = blocks.map((block) =>
    block.kind === 'call' && running.has(block) ? { ...block, running: running.get(block) } : block,
  )
  const streamed: Block[] = text?.trim()
    ? [{ kind: 'words', key: wordsKey, text: skipped ? `…${text}` : text, isGrowing: true }]
    : []
  return [...logged, ...streamed, { kind: 'pending', key: 'pending', wait }, ...waiting]
}
