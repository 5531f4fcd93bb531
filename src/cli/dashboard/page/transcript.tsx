import type { VNode } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Agent } from './agent-tree.ts'
import { arrangeBlocks, withLive } from './arrange.ts'
import { BlockView } from './block-view.tsx'
import type { LinkProps } from './blocks.tsx'
import { formatExact } from './format.ts'
import { Following } from './live.tsx'
import type { Log } from './log.ts'

const PAGE_BLOCKS = 200
/** Whoever comes within this distance of the end follows it again. */
const FOLLOW_PX = 40

export function Transcript({ agent, log, ...links }: LinkProps & { agent: Agent; log: Log }): VNode {
  const container = useRef<HTMLDivElement>(null)
  const lastTop = useRef(0)
  const { items, now } = log
  const arranged = useMemo(() => arrangeBlocks(items), [items])
  const isLive = now !== undefined || (agent.live && items.length > 0)
  const blocks = isLive ? withLive(arranged, now) : [...arranged.blocks, ...arranged.waiting]
  // Fixed while the reader has scrolled up, so that new blocks do not shift or remove what they are reading.
  const [pinnedFirst, setPinnedFirst] = useState<number>()
  const first = pinnedFirst ?? Math.max(0, arranged.blocks.length - PAGE_BLOCKS)
  const following = pinnedFirst === undefined

  const pin = (): void => setPinnedFirst((before) => before ?? first)
  const gapOf = (panel: HTMLElement): number => panel.scrollHeight - panel.scrollTop - panel.clientHeight
  /** Any move up counts, however small, or a fast stream would undo each step of a smooth scroll. */
  const hasMovedUp = (panel: HTMLElement): boolean => panel.scrollTop < lastTop.current && gapOf(panel) > 1

  useLayoutEffect(() => {
    const panel = container.current
    if (!panel || !following) return
    // The event of that scroll is still to come.
    if (hasMovedUp(panel)) return pin()
    panel.scrollTo({ top: panel.scrollHeight })
    lastTop.current = panel.scrollTop
  })

  function onScroll({ currentTarget: panel }: { currentTarget: HTMLElement }): void {
    if (hasMovedUp(panel)) pin()
    else if (gapOf(panel) < FOLLOW_PX) setPinnedFirst(undefined)
    lastTop.current = panel.scrollTop
  }

  /** Opening something moves the end away without a scroll. */
  function onClick({ currentTarget: panel }: { currentTarget: HTMLElement }): void {
    requestAnimationFrame(() => gapOf(panel) >= FOLLOW_PX && pin())
  }

  return (
    <div
      id="panel"
      ref={container}
      class={following ? 'follows' : undefined}
      role="region"
      aria-label={agent.steps ? 'Log' : 'Transcript'}
      tabIndex={0}
      onScroll={onScroll}
      onClick={onClick}
    >
      {first > 0 && (
        <button type="button" class="link" onClick={() => setPinnedFirst(Math.max(0, first - PAGE_BLOCKS))}>
          Show earlier entries ({formatExact(first)})
        </button>
      )}
      <Following.Provider value={following}>
        {blocks.slice(first).map((block) => (
          <BlockView key={block.key} block={block} agent={agent} {...links} />
        ))}
      </Following.Provider>
      {isLive && !following && (
        <button type="button" class="latest" onClick={() => setPinnedFirst(undefined)}>
          Follow the end ↓
        </button>
      )}
    </div>
  )
}
