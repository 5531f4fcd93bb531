import type { VNode } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Spent } from '../../../runtime/contract/cost.ts'
import { describeSteps, totalOf } from '../../../runtime/contract/run-progress.ts'
import { formatDollars } from '../../../runtime/util/dollars.ts'
import { describeState, descendantsOf, type TreeRow } from './agent-tree.ts'
import { describeDollars, describeUsage, formatCompact, formatExact } from './format.ts'
import { Axis, type Scale, Turns } from './timeline.tsx'
import { usageOf } from './totals.ts'

const ROW_PX = 28
/** Rows drawn beyond each edge, so that scrolling shows no gap. */
const OVERSCAN_ROWS = 12

interface Props {
  rows: TreeRow[]
  scale: Scale
  selected: string | undefined
  select: (id: string) => void
  setRowCollapsed: (id: string, collapsed: boolean) => void
}

type RowProps = Props & { row: TreeRow; index: number }

/** What its state does not say: a failure before its last outcome, and what a folded row hides. */
function Marks({ agent, expanded }: Pick<TreeRow, 'agent' | 'expanded'>): VNode {
  const hidden = expanded === false ? descendantsOf(agent) : []
  const asking = hidden.filter(({ isAsking }) => isAsking).length
  // A workflow's earlier runs may have left failed steps that its latest has made good.
  const failed = agent.activity?.workflow?.summary.failed ?? hidden.filter(({ hasFailed }) => hasFailed).length
  const { steps } = agent
  return (
    <>
      {steps && (
        <span class="muted counted" title={`Steps: ${describeSteps(steps)}`}>
          {formatExact(steps.done + steps.reused + steps.failed)}/{formatExact(totalOf(steps))}
        </span>
      )}
      {agent.hasFailed && agent.tone !== 'failed' && <span class="mark failed">failed earlier</span>}
      {hidden.length > 0 && !steps && <span class="muted">+{hidden.length}</span>}
      {asking > 0 && <span class="mark asking">{asking} asking</span>}
      {failed > 0 && <span class="mark failed">{formatExact(failed)} failed</span>}
    </>
  )
}

function shortCost({ cost_usd: cost, unpriced_requests: unpriced }: Partial<Spent> = {}): string {
  if (cost === undefined) return unpriced ? '?' : '–'
  return `${formatDollars(cost)}${unpriced ? '+' : ''}`
}

function drawRow({ row, index, scale, selected, select, setRowCollapsed }: RowProps): VNode {
  const { agent, expanded } = row
  // A workflow spends nothing by itself.
  const usage = agent.steps ? usageOf(descendantsOf(agent)) : agent.activity?.usage
  const tokens = usage ? usage.input_tokens + usage.output_tokens : 0
  return (
    <div
      id={agent.id}
      role="treeitem"
      class={`row columns ${agent.tone}${row.matches ? '' : ' passing'}`}
      style={{ top: `${index * ROW_PX}px`, height: `${ROW_PX}px`, '--level': row.level }}
      aria-level={row.level}
      aria-posinset={row.position}
      aria-setsize={row.siblings}
      aria-expanded={expanded}
      aria-selected={agent.id === selected}
      onClick={() => select(agent.id)}
    >
      <span class="name">
        <span
          class="twist"
          aria-hidden="true"
          onClick={() => expanded !== undefined && setRowCollapsed(agent.id, expanded)}
        />
        <span class="dot" />
        <bdi title={agent.label}>{agent.label}</bdi>
        <Marks agent={agent} expanded={expanded} />
      </span>
      <span class="state">{describeState(agent).word}</span>
      <span class="tokens" title={usage && describeUsage(usage)}>
        {tokens > 0 ? formatCompact(tokens) : '–'}
      </span>
      <span class="cost" title={usage && describeDollars([usage])}>
        {shortCost(usage)}
      </span>
      <Turns agent={agent} scale={scale} />
    </div>
  )
}

/** Memoized, since scrolling and selecting change few rows. */
function Row(props: RowProps): VNode {
  const { row, index, scale, selected } = props
  return useMemo(() => drawRow(props), [row, index, scale, row.agent.id === selected])
}

/** Renders only the rows in view, so its cost does not grow with the tree. */
export function Tree(props: Props): VNode {
  const { rows, selected, select, setRowCollapsed } = props
  const container = useRef<HTMLDivElement>(null)
  const [first, setFirst] = useState(0)
  const current = rows.findIndex(({ agent }) => agent.id === selected)
  // New agents come in at the top, and must not push away the rows that someone has scrolled to.
  const drawn = useRef(rows)
  useLayoutEffect(() => {
    const top = drawn.current[first]?.agent.id
    drawn.current = rows
    const index = rows.findIndex(({ agent }) => agent.id === top)
    if (first > 0 && index > first) container.current?.scrollBy(0, (index - first) * ROW_PX)
  }, [rows])
  // Not by `scrollIntoView`, which would also scroll a host's conversation.
  useLayoutEffect(() => {
    const tree = container.current
    if (!tree || current < 0) return
    const top = current * ROW_PX
    tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_PX - tree.clientHeight))
  }, [selected, current < 0])

  function onKeyDown(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return
    const row = rows[current]
    const page = Math.floor((container.current?.clientHeight ?? 0) / ROW_PX)
    const go = (index: number): void => {
      const target = rows[Math.min(rows.length - 1, Math.max(0, index))]
      if (target) select(target.agent.id)
    }
    const actions: Record<string, () => void> = {
      ArrowDown: () => go(current + 1),
      ArrowUp: () => go(current - 1),
      PageDown: () => go(current + page),
      PageUp: () => go(current - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () =>
        row?.expanded === false ? setRowCollapsed(row.agent.id, false) : row?.expanded && go(current + 1),
      ArrowLeft: () =>
        row?.expanded ? setRowCollapsed(row.agent.id, true) : row?.agent.parent && select(row.agent.parent.id),
      Enter: () => document.getElementById('panel')?.focus(),
      m: () => document.getElementById('message')?.focus(),
    }
    const action = actions[event.key]
    if (!action) return
    event.preventDefault()
    action()
  }

  const last = first + Math.ceil(innerHeight / ROW_PX)
  // The selected row is always rendered, since `aria-activedescendant` refers to it.
  const isDrawn = (index: number): boolean =>
    (index >= first - OVERSCAN_ROWS && index <= last + OVERSCAN_ROWS) || index === current
  return (
    <>
      <div class="heads columns" aria-hidden="true">
        <span class="name">Agent</span>
        <span class="state">State</span>
        <span class="tokens">Tokens</span>
        <span class="cost">Cost</span>
        <Axis scale={props.scale} />
      </div>
      <div
        id="tree"
        ref={container}
        role="tree"
        aria-label="Agents"
        aria-activedescendant={current < 0 ? undefined : selected}
        tabIndex={0}
        onKeyDown={onKeyDown}
        onScroll={({ currentTarget }) => setFirst(Math.floor(currentTarget.scrollTop / ROW_PX))}
      >
        <div role="none" class="rows" style={{ height: `${rows.length * ROW_PX}px` }}>
          {rows.flatMap((row, index) =>
            isDrawn(index) ? [<Row key={row.agent.id} {...props} row={row} index={index} />] : [],
          )}
        </div>
        {rows.length === 0 && <p class="hint">No agent matches.</p>}
      </div>
    </>
  )
}
