import type { ComponentChild, VNode } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { Overview } from '../routes.ts'
import { type AgentTree, ancestorsOf, STATUS_FILTERS, type StatusFilter, visibleRows } from './agent-tree.ts'
import { Detail, type Tab } from './detail.tsx'
import { restoreFocus } from './focus.ts'
import { formatCompact, formatExact } from './format.ts'
import type { Followed } from './overview.ts'
import { RANGES, type Range, scaleOf } from './timeline.tsx'
import { Today } from './today.tsx'
import { Tree } from './tree.tsx'
import { storage } from './storage.ts'

const NO_FOLDS: ReadonlySet<string> = new Set()

export function OtherWorkspaces({ folders }: { folders: string[] }): VNode | null {
  if (folders.length === 0) return null
  return (
    <p class="elsewhere">
      Agents are also at work in <bdi>{folders.join(', ')}</bdi>. To see them, run{' '}
      <code>subagent-mcp ui --workspace FOLDER</code>.
    </p>
  )
}

function onShortcut(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches('input, textarea')
  const target = event.key === 'Escape' ? 'tree' : event.key === '/' && !isTyping ? 'filter' : undefined
  if (!target || event.isComposing) return
  event.preventDefault()
  document.getElementById(target)?.focus()
}

function AgentsView({
  agentTree,
  overview,
  suggested,
}: {
  agentTree: AgentTree
  overview: Overview & { at: number }
  suggested?: string
}): VNode {
  const { elsewhere, requests, at: now } = overview
  const [chosen, select] = useState(() => storage.getItem('selected') ?? '')
  const [statusFilter, setStatusFilter] = useState<StatusFilter>('all')
  const [query, setQuery] = useState('')
  const [range, setRange] = useState<Range>('latest')
  const [tab, setTab] = useState<Tab>()
  // Each filter has folds of its own, or it would count matches that it does not show.
  const [folds, setFolds] = useState<ReadonlyMap<string, ReadonlySet<string>>>(new Map())
  const filter = `${statusFilter} ${query.trim()}`
  const collapsed = folds.get(filter) ?? NO_FOLDS
  const [opened, setOpened] = useState(NO_FOLDS)
  const rows = useMemo(
    () => visibleRows(agentTree.topLevel, { statusFilter, query, collapsed, opened }),
    [agentTree, statusFilter, query, collapsed, opened],
  )
  const scale = useMemo(
    () =>
      scaleOf(
        rows.map(({ agent }) => agent),
        range,
        now,
      ),
    [rows, range, now],
  )
  const agents = [...agentTree.byId.values()]
  const agent = agentTree.byId.get(chosen) ?? agentTree.topLevel[0]
  useEffect(() => {
    if (!agent) return
    // Keep the default selection, or each new agent would replace it.
    if (agent.id !== chosen) select(agent.id)
    storage.setItem('selected', agent.id)
    const above = ancestorsOf(agent).filter(({ id, steps }) => steps && !opened.has(id))
    if (above.length > 0) setOpened(new Set([...opened, ...above.map(({ id }) => id)]))
  }, [agent?.id])
  useEffect(() => {
    if (suggested) select(suggested)
  }, [suggested])
  useEffect(restoreFocus, [])

  const setRowCollapsed = (id: string, isCollapsed: boolean): void => {
    const others = [...collapsed].filter((each) => each !== id)
    if (!isCollapsed) setOpened(new Set(opened).add(id))
    setFolds(new Map(folds).set(filter, new Set(isCollapsed ? [...others, id] : others)))
  }
  const show = (wanted: StatusFilter): void => {
    setStatusFilter(wanted)
    const [first] = visibleRows(agentTree.topLevel, { statusFilter: wanted, query, collapsed: NO_FOLDS }).filter(
      ({ matches }) => matches,
    )
    if (first && agent && !STATUS_FILTERS[wanted](agent)) select(first.agent.id)
  }
  const enterTree = (event: KeyboardEvent): void => {
    const match = rows.find(({ matches }) => matches)
    if (event.key !== 'Enter' || !match) return
    select(match.agent.id)
    document.getElementById('tree')?.focus()
  }

  return (
    <main class="board">
      <section class="agents" aria-label="All agents" style={{ '--rows': rows.length }}>
        <div class="toolbar">
          <div class="segments" role="group" aria-label="Show">
            {(['all', 'live', 'asking', 'failed'] as const).map((each) => {
              const count = agents.filter(STATUS_FILTERS[each]).length
              return (
                <button type="button" aria-pressed={each === statusFilter} onClick={() => show(each)}>
                  {each} <span class={`count ${count > 0 ? each : ''}`}>{formatExact(count)}</span>
                </button>
              )
            })}
          </div>
          <input
            id="filter"
            type="search"
            aria-label="Filter"
            placeholder="Filter"
            autocomplete="off"
            value={query}
            onInput={({ currentTarget }) => setQuery(currentTarget.value)}
            onKeyDown={enterTree}
          />
          <select aria-label="Timeline" onChange={({ currentTarget }) => setRange(currentTarget.value as Range)}>
            {Object.entries(RANGES).map(([value, name]) => (
              <option value={value}>{name}</option>
            ))}
          </select>
        </div>
        <Tree rows={rows} scale={scale} selected={agent?.id} select={select} setRowCollapsed={setRowCollapsed} />
        <OtherWorkspaces folders={elsewhere} />
        <p class="keys">
          <kbd>↑ ↓</kbd> move <kbd>← →</kbd> fold <kbd>Enter</kbd> read <kbd>m</kbd> message <kbd>/</kbd> filter{' '}
          <kbd>Esc</kbd> back
        </p>
      </section>
      {agent && (
        <Detail
          key={agent.id}
          agent={agent}
          agentTree={agentTree}
          requests={requests}
          now={now}
          select={select}
          tab={tab}
          setTab={setTab}
        />
      )}
    </main>
  )
}

interface Props extends Followed {
  name: string
  /** In place of the agents, while there are none. */
  empty: ComponentChild
  /** At the end of the top line. */
  buttons?: ComponentChild
  /** Under the banners. */
  children?: ComponentChild
  /** Selects this agent whenever it changes. */
  suggested?: string
}

export function App({ overview, trouble, agentTree, agents, name, empty, buttons, children, suggested }: Props): VNode {
  const tokens = agents.reduce((sum, agent) => sum + agent.tokens, 0)
  useEffect(() => {
    addEventListener('keydown', onShortcut)
    return () => removeEventListener('keydown', onShortcut)
  }, [])

  return (
    <>
      <header class="top">
        <h1>{name}</h1>
        <bdi class="workspace">{overview?.workspace}</bdi>
        {tokens > 0 && <span title={formatExact(tokens)}>{formatCompact(tokens)} tokens</span>}
        {overview && <Today tokens={tokens} cap={overview.settings.maxCostPerDay} />}
        {buttons}
      </header>
      {trouble && (
        <p class="banner stale" role="alert">
          {trouble}
        </p>
      )}
      {overview?.settings.problem && (
        <p class="banner warning" role="alert">
          Sending and landing wait until the settings are mended: {overview.settings.problem}
        </p>
      )}
      {children}
      {!overview && !trouble && <p class="hint">Reading the agents…</p>}
      {overview &&
        (agents.length > 0 ? <AgentsView agentTree={agentTree} overview={overview} suggested={suggested} /> : empty)}
    </>
  )
}
