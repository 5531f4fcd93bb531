// The page as a browser's tab, which `ui` serves.

import { render, type VNode } from 'preact'
import { useEffect } from 'preact/hooks'
import type { Overview } from '../routes.ts'
import { type Agent, STATUS_FILTERS } from './agent-tree.ts'
import { App, OtherWorkspaces } from './app.tsx'
import { connect, RequestError, type Transport } from './client.ts'
import { formatExact } from './format.ts'
import { useOverview } from './overview.ts'

const overHttp: Transport = {
  async request(name, input, signal) {
    const response = await fetch(`/api/${name}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${sessionStorage.getItem('token')}`, 'content-type': 'application/json' },
      body: JSON.stringify(input),
      signal,
    })
    if (response.ok) return response.json()
    const { error }: { error: { code: string | number; message: string } } = await response.json()
    throw new RequestError(error.message, error.code)
  },
  isHidden: () => document.hidden,
  pollMs: () => 1000,
  patienceMs: 2000,
  whenGone: 'The server of this page does not answer. Run "subagent-mcp ui" and open the address that it prints.',
  whenSilent: (silent) => `"subagent-mcp ui" ${silent}. If it was suspended with Ctrl-Z, run "fg" in its terminal.`,
}

/** Session storage belongs to this port and tab. A cookie would go to every server on this machine. */
function storeTokenFromUrl(): void {
  const token = /^#token=([\w-]+)/.exec(location.hash)?.[1]
  if (token === undefined) return
  sessionStorage.setItem('token', token)
  history.replaceState(null, '', '/')
}

function Empty({ workspace, elsewhere }: Overview): VNode {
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

function titleOf(agents: Agent[]): string {
  const counts = (['asking', 'live'] as const).flatMap((each) => {
    const count = agents.filter(STATUS_FILTERS[each]).length
    return count > 0 ? `${formatExact(count)} ${each}` : []
  })
  return [...counts, 'subagent-mcp'].join(' · ')
}

function Tab(): VNode {
  const followed = useOverview()
  const { overview, agents, trouble, hasRuntime } = followed
  const title = trouble ? 'Out of date · subagent-mcp' : titleOf(hasRuntime ? agents : [])
  useEffect(() => void (document.title = title), [title])
  return <App {...followed} name="subagent-mcp" empty={overview && <Empty {...overview} />} />
}

export function startInTab(): void {
  storeTokenFromUrl()
  // Pasting a new address into this tab changes only the fragment, which loads nothing.
  addEventListener('hashchange', storeTokenFromUrl)
  connect(overHttp)
  render(<Tab />, document.body)
}
