import type { VNode } from 'preact'
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Item } from '../items.ts'
import type { Agent } from './agent-tree.ts'
import { arrangeBlocks, undelivered } from './arrange.ts'
import { BlockView, type LinkProps } from './blocks.tsx'
import { call } from './client.ts'
import { formatExact } from './format.ts'

const PAGE_BLOCKS = 200
/** Within this distance of the end, the view follows new blocks. */
const FOLLOW_PX = 40

export function Transcript({ agent, items, ...links }: LinkProps & { agent: Agent; items: Item[] }): VNode {
  const container = useRef<HTMLDivElement>(null)
  const blocks = useMemo(() => arrangeBlocks(items), [items])
  // Fixed while the reader has scrolled up, so that new blocks do not shift or remove what they are reading.
  const [pinnedFirst, setPinnedFirst] = useState<number>()
  const first = pinnedFirst ?? Math.max(0, blocks.length - PAGE_BLOCKS)
  const shown = blocks.slice(first)
  const following = pinnedFirst === undefined
  const awaited = agent.state === 'idle' ? 'children' : agent.waitingFor
  useLayoutEffect(() => {
    if (following) container.current?.scrollTo({ top: container.current.scrollHeight })
  }, [blocks, agent.live])

  // Repeated on each poll of the agents, since sending from this page takes the agent's notices over from the host.
  useEffect(() => {
    const noticeIds = agent.parent || !following || document.hidden ? [] : undelivered(shown, items)
    if (noticeIds.length > 0) call('shown', { agentId: agent.id, noticeIds }).catch(() => {})
  }, [blocks, agent])

  function trackScroll(): void {
    if (!container.current) return
    const { scrollHeight, scrollTop, clientHeight } = container.current
    setPinnedFirst((before) => (scrollHeight - scrollTop - clientHeight < FOLLOW_PX ? undefined : (before ?? first)))
  }

  function showEarlier(): void {
    setPinnedFirst(Math.max(0, first - PAGE_BLOCKS))
    // The button is about to disappear.
    if (first <= PAGE_BLOCKS) container.current?.focus()
  }

  return (
    <div
      id="panel"
      ref={container}
      role="region"
      aria-label="Transcript"
      tabIndex={0}
      onScroll={trackScroll}
      // Opening a tool call moves the end away without a scroll.
      onClick={() => requestAnimationFrame(trackScroll)}
    >
      {first > 0 && (
        <button type="button" class="link" onClick={showEarlier}>
          Show earlier entries ({formatExact(first)})
        </button>
      )}
      {shown.map((block) => (
        <BlockView key={block.key} block={block} {...links} />
      ))}
      {agent.live && items.length > 0 && (
        <p class={`pending ${agent.tone}`}>
          <span class="dot" /> {awaited ? `Waiting for its ${awaited}` : 'Working'}
        </p>
      )}
    </div>
  )
}
