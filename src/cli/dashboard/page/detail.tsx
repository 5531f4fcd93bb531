import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Damage, OpenRequest } from '../../../runtime/contract/api.ts'
import { type Agent, describeState, descendantsOf, type State } from './agent-tree.ts'
import { useAction } from './action.tsx'
import { Approvals } from './approvals.tsx'
import { AgentLink, type LinkProps } from './blocks.tsx'
import { Composer } from './composer.tsx'
import { StopButtons, stopNote } from './controls.tsx'
import { Diff } from './diff.tsx'
import { describeTokens, formatCount, formatDuration, formatExact, formatTime } from './format.ts'
import { isLandable, LandForm } from './land.tsx'
import { useLog } from './log.ts'
import { describeCost, usageOf, workOf } from './totals.ts'
import { Transcript } from './transcript.tsx'
import { Progress, ScriptView } from './workflow.tsx'

const TABS = ['Transcript', 'Diff'] as const
const WORKFLOW_TABS = ['Progress', 'Log', 'Script'] as const
export type Tab = (typeof TABS | typeof WORKFLOW_TABS)[number]

const DAMAGE_ADVICE: Partial<Record<State, string>> = {
  corrupt: 'Its log is damaged. What can be read of it is below. Restore the file from a backup, or start a new agent.',
  unsupported: 'Its log was written by a newer release. Update subagent-mcp.',
  unavailable: 'Its log could not be read. Check the disk and the file.',
} satisfies Record<Damage, string>

interface Props extends LinkProps {
  agent: Agent
  now: number
  /** The first, unless the agent has this one. */
  tab: Tab | undefined
  setTab: (tab: Tab) => void
}

function AgentFacts({ agent, now, ...links }: Omit<Props, 'tab' | 'setTab'>): VNode {
  const { activity, parent } = agent
  const { turns, ms } = workOf(agent, now)
  const tree = [agent, ...descendantsOf(agent)]
  const withTree = (own: string | undefined, total: string | undefined): string | undefined =>
    tree.length > 1 && total !== undefined ? `${own ?? 'nothing'}; ${total} with descendants` : own
  const facts = {
    Id: <code>{agent.id}</code>,
    'Runs on': !agent.steps && [agent.provider, activity?.model].filter(Boolean).join(', '),
    Parent: parent && <AgentLink id={parent.id} {...links} />,
    Branch: activity?.branch && <code>{activity.branch}</code>,
    Started:
      activity &&
      `${formatTime(activity.created_at)}, ${formatCount(turns, agent.steps ? 'run' : 'turn')} in ${formatDuration(ms)}`,
    Failures: activity?.failures ? <span class="problem">{formatExact(activity.failures)}</span> : undefined,
    Tokens: agent.steps
      ? describeTokens(usageOf(tree))
      : activity &&
        withTree(describeTokens(activity.usage), formatExact(tree.reduce((sum, { tokens }) => sum + tokens, 0))),
    Cost: agent.steps ? describeCost(tree) : withTree(describeCost([agent]), describeCost(tree)),
  }
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  )
}

function Log({ agent, tab, setTab, ...links }: Omit<Props, 'now'>): VNode {
  const { failure, ...log } = useLog(agent)
  // An error without one of the runtime's codes affects the whole page, and the top banner shows it.
  const problem = DAMAGE_ADVICE[agent.state] ?? (typeof failure?.code === 'string' && failure.message)
  return (
    <>
      {problem && <p class="banner">{problem}</p>}
      {(tab === 'Transcript' || tab === 'Log') && <Transcript agent={agent} log={log} {...links} />}
      {tab === 'Diff' && <Diff agent={agent} items={log.items} />}
      {tab === 'Progress' && <Progress agent={agent} log={log} showLog={() => setTab('Log')} {...links} />}
      {tab === 'Script' && <ScriptView log={log} />}
    </>
  )
}

export function Detail({ now, setTab, requests, ...props }: Props & { requests: OpenRequest[] }): VNode {
  const { agent, agentTree, select } = props
  const tabs: readonly Tab[] = agent.steps ? WORKFLOW_TABS : TABS
  const tab = tabs.find((each) => each === props.tab) ?? tabs[0]
  const stopping = useAction()
  const note = stopNote(agent)
  const [isLandOpen, setLandOpen] = useState(false)
  const closeLand = (isAccepted: boolean): void => {
    setLandOpen(false)
    // Its outcome comes there.
    if (isAccepted) setTab('Transcript')
    else document.getElementById('land')?.focus()
  }
  return (
    <section class="detail" aria-label="Selected agent">
      <header class={agent.tone}>
        <div class="title">
          <span class="dot" />
          <h2>
            <bdi title={agent.label}>{agent.label}</bdi>
          </h2>
          <span class="state">{describeState(agent).full}</span>
          <StopButtons agent={agent} action={stopping} />
          {isLandable(agent) && (
            <button type="button" id="land" aria-expanded={isLandOpen} onClick={() => setLandOpen(!isLandOpen)}>
              Land…
            </button>
          )}
        </div>
        {stopping.problem}
        {note && (
          <p class="consequence" role="status">
            {note}
          </p>
        )}
        {isLandOpen && <LandForm agent={agent} close={closeLand} />}
        <AgentFacts agent={agent} now={now} agentTree={agentTree} select={select} />
        <nav class="tabs" aria-label="View">
          {tabs.map((each) => (
            <button type="button" aria-pressed={each === tab} onClick={() => setTab(each)}>
              {each}
            </button>
          ))}
        </nav>
      </header>
      <Log {...props} tab={tab} setTab={setTab} />
      <Approvals agent={agent} requests={requests} agentTree={agentTree} select={select} />
      <Composer agent={agent} agentTree={agentTree} select={select} />
    </section>
  )
}
