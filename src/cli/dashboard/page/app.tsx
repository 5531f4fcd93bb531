import type { VNode } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { Replies } from '../../../runtime/contract/api.ts'
import { call, usePoll } from './client.ts'
import { Detail, type Tab } from './detail.tsx'
import { type Forest, forestOf, linesOf, SCOPES, type Scope } from './forest.ts'
import { exact, short } from './format.ts'
import { RANGES, type Range, scaleOf } from './timeline.tsx'
import { Tree } from './tree.tsx'

type Survey = Replies['survey']

function Elsewhere({ folders }: { folders: string[] }): VNode | null {
  if (folders.length === 0) return null
  return (
    <p class="elsewhere">
      Agents are also at work in <bdi>{folders.join(', ')}</bdi>. To see them, run{' '}
      <code>subagent-mcp ui --workspace FOLDER</code>.
    </p>
  )
}

function Empty({ workspace, elsewhere }: Survey): VNode {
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
      <Elsewhere folders={elsewhere} />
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

function Board({ forest, elsewhere, now }: { forest: Forest; elsewhere: string[]; now: number }): VNode {
  const [chosen, select] = useState(() => sessionStorage.getItem('selected') ?? '')
  const [scope, setScope] = useState<Scope>('all')
  const [query, setQuery] = useState('')
  const [range, setRange] = useState<Range>('latest')
  const [tab, setTab] = useState<Tab>('Transcript')
  const [folded, setFolded] = useState<ReadonlySet<string>>(new Set())
  const lines = useMemo(() => linesOf(forest.tops, { scope, query, folded }), [forest, scope, query, folded])
  const scale = useMemo(
    () =>
      scaleOf(
        lines.map(({ agent }) => agent),
        range,
        now,
      ),
    [lines, range, now],
  )
  const agents = [...forest.byId.values()]
  const agent = forest.byId.get(chosen) ?? forest.tops[0]
  useEffect(() => {
    if (!agent) return
    // Or each new agent would take the place of the one that was shown by default.
    if (agent.id !== chosen) select(agent.id)
    sessionStorage.setItem('selected', agent.id)
  }, [agent?.id])
  useEffect(() => document.getElementById('tree')?.focus(), [])

  const fold = (id: string, isFolded: boolean): void =>
    setFolded(new Set(isFolded ? [...folded, id] : [...folded].filter((each) => each !== id)))
  const enterTree = (event: KeyboardEvent): void => {
    const match = lines.find(({ matches }) => matches)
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
              <button type="button" aria-pressed={each === scope} onClick={() => setScope(each)}>
                {each} <span class="muted">{exact(agents.filter(SCOPES[each]).length)}</span>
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
        <Tree lines={lines} scale={scale} selected={agent?.id} select={select} fold={fold} />
        <Elsewhere folders={elsewhere} />
        <p class="keys">
          <kbd>↑ ↓</kbd> move <kbd>← →</kbd> fold <kbd>Enter</kbd> read <kbd>m</kbd> message <kbd>/</kbd> filter{' '}
          <kbd>Esc</kbd> back
        </p>
      </section>
      {agent && <Detail agent={agent} forest={forest} now={now} select={select} tab={tab} setTab={setTab} />}
    </main>
  )
}

export function App(): VNode {
  const [survey, setSurvey] = useState<Survey & { at: number }>()
  const failure = usePoll(async () => {
    setSurvey({ ...(await call('survey', {})), at: Date.now() })
    return false
  })
  const forest = useMemo(() => forestOf(survey?.agents ?? []), [survey])
  const agents = [...forest.byId.values()]
  const live = agents.filter(SCOPES.live).length
  const tokens = agents.reduce((sum, agent) => sum + agent.tokens, 0)
  useEffect(() => {
    document.title = live > 0 ? `${exact(live)} live · subagent-mcp` : 'subagent-mcp'
  }, [live])
  useEffect(() => addEventListener('keydown', onShortcut), [])

  return (
    <>
      <header class="top">
        <h1>subagent-mcp</h1>
        <bdi class="workspace">{survey?.workspace}</bdi>
        {tokens > 0 && <span title={exact(tokens)}>{short(tokens)} tokens</span>}
      </header>
      {failure && (
        <p class="banner" role="alert">
          {failure.message}
        </p>
      )}
      {!survey && !failure && <p class="hint">Reading the agents…</p>}
      {survey &&
        (agents.length > 0 ? (
          <Board forest={forest} elsewhere={survey.elsewhere} now={survey.at} />
        ) : (
          <Empty {...survey} />
        ))}
    </>
  )
}
