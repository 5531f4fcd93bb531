import type { VNode } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { Replies } from '../../../runtime/contract/api.ts'
import { type AgentTree, buildAgentTree, STATUS_FILTERS, type StatusFilter, visibleRows } from './agent-tree.ts'
import { call, usePoll } from './client.ts'
import { Detail, type Tab } from './detail.tsx'
import { formatCompact, formatExact } from './format.ts'
import { RANGES, type Range, scaleOf } from './timeline.tsx'
import { Tree } from './tree.tsx'

type AgentListing = Replies['survey']

function OtherWorkspaces({ folders }: { folders: string[] }): VNode | null {
  if (folders.length === 0) return null
  return (
    <p class="elsewhere">
      Agents are also at work in <bdi>{folders.join(', ')}</bdi>. To see them, run{' '}
      <code>subagent-mcp ui --workspace FOLDER</code>.
    </p>
  )
}

function Empty({ workspace, elsewhere }: AgentListing): VNode {
  return (
    <main class="empty">
      <h2>No agents in this workspace yet</h2>
      <p>
        An agent appears here as soon as it starts in <bdi>{workspace}</bdi>.
      </p>
      <h3>From your host</h3>
      <p>Add the server to it once, then ask its model to hand a task to a subagent.</p>
      <pre>subagent-mcp setup --help</pre>
      <h3>From a terminal</h3>
      <pre>subagent-mcp run "Summarise this repository"</pre>
      <h3>If none starts</h3>
      <pre>subagent-mcp doctor</pre>
      <OtherWorkspaces folders={elsewhere} />
    </main>
  )
}

function onShortcut(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches('input, textarea')
  const target = event.key === 'Escape' ? 'tree' : event.key === '/' && !isTyping ? 'filter' : undefined
  if (!target || event.isComposing) return
  event.preventDefault()
  document.getElementById(target)?.focus()
}

function AgentsView({ agentTree, elsewhere, now }: { agentTree: AgentTree; elsewhere: string[]; now: number }): VNode {
  const [chosen, select] = useState(() => sessionStorage.getItem('selected') ?? '')
  const [statusFilter, setStatusFilter] = useState<StatusFilter>('all')
  const [query, setQuery] = useState('')
  const [range, setRange] = useState<Range>('latest')
  const [tab, setTab] = useState<Tab>('Transcript')
  const [collapsed, setCollapsed] = useState<ReadonlySet<string>>(new Set())
  const rows = useMemo(
    () => visibleRows(agentTree.topLevel, { statusFilter, query, collapsed }),
    [agentTree, statusFilter, query, collapsed],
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
    sessionStorage.setItem('selected', agent.id)
  }, [agent?.id])
  useEffect(() => document.getElementById('tree')?.focus(), [])

  const setRowCollapsed = (id: string, isCollapsed: boolean): void =>
    setCollapsed(new Set(isCollapsed ? [...collapsed, id] : [...collapsed].filter((each) => each !== id)))
  const enterTree = (event: KeyboardEvent): void => {
    const match = rows.find(({ matches }) => matches)
    if (event.key !== 'Enter' || !match) return
    select(match.agent.id)
    document.getElementById('tree')?.focus()
  }

  return (
    <main class="board">
      <section class="agents" aria-label="All agents">
        <div class="toolbar">
          <div class="segments" role="group" aria-label="Show">
            {(['all', 'live', 'failed'] as const).map((each) => (
              <button type="button" aria-pressed={each === statusFilter} onClick={() => setStatusFilter(each)}>
                {each} <span class="muted">{formatExact(agents.filter(STATUS_FILTERS[each]).length)}</span>
              </button>
            ))}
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
      {agent && <Detail agent={agent} agentTree={agentTree} now={now} select={select} tab={tab} setTab={setTab} />}
    </main>
  )
}

export function App(): VNode {
  const [listing, setListing] = useState<AgentListing & { at: number }>()
  const failure = usePoll(async () => {
    setListing({ ...(await call('survey', {})), at: Date.now() })
    return false
  })
  const agentTree = useMemo(() => buildAgentTree(listing?.agents ?? []), [listing])
  const agents = [...agentTree.byId.values()]
  const live = agents.filter(STATUS_FILTERS.live).length
  const tokens = agents.reduce((sum, agent) => sum + agent.tokens, 0)
  useEffect(() => {
    document.title = live > 0 ? `${formatExact(live)} live · subagent-mcp` : 'subagent-mcp'
  }, [live])
  useEffect(() => addEventListener('keydown', onShortcut), [])

  return (
    <>
      <header class="top">
        <h1>subagent-mcp</h1>
        <bdi class="workspace">{listing?.workspace}</bdi>
        {tokens > 0 && <span title={formatExact(tokens)}>{formatCompact(tokens)} tokens</span>}
      </header>
      {failure && (
        <p class="banner" role="alert">
          {failure.message}
        </p>
      )}
      {!listing && !failure && <p class="hint">Reading the agents…</p>}
      {listing &&
        (agents.length > 0 ? (
          <AgentsView agentTree={agentTree} elsewhere={listing.elsewhere} now={listing.at} />
        ) : (
          <Empty {...listing} />
        ))}
    </>
  )
}
