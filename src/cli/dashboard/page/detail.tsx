import type { VNode } from 'preact'
import type { Damage } from '../../../runtime/contract/api.ts'
import { type Agent, type State, tokensWithDescendants } from './agent-tree.ts'
import { AgentLink, type LinkProps } from './blocks.tsx'
import { MessageForm, Stop } from './controls.tsx'
import { Diff } from './diff.tsx'
import { describeUsage, formatCount, formatDuration, formatExact, formatTime } from './format.ts'
import { useLog } from './log.ts'
import { spansOf } from './timeline.tsx'
import { Transcript } from './transcript.tsx'

const TABS = ['Transcript', 'Diff'] as const
export type Tab = (typeof TABS)[number]

const DAMAGE_ADVICE: Partial<Record<State, string>> = {
  corrupt: 'Its log is damaged. What can be read of it is below. Restore the file from a backup, or start a new agent.',
  unsupported: 'Its log was written by a newer release. Update subagent-mcp.',
  unavailable: 'Its log could not be read. Check the disk and the file.',
} satisfies Record<Damage, string>

interface Props extends LinkProps {
  agent: Agent
  now: number
  tab: Tab
  setTab: (tab: Tab) => void
}

function AgentFacts({ agent, now, ...links }: Omit<Props, 'tab' | 'setTab'>): VNode {
  const { activity, parent } = agent
  const spans = spansOf(agent, now)
  const worked = spans.reduce((sum, { from, to }) => sum + to - from, 0)
  const total = agent.children.length > 0 ? `; ${formatExact(tokensWithDescendants(agent))} with descendants` : ''
  const facts = {
    Id: <code>{agent.id}</code>,
    'Runs on': [agent.provider, activity?.model].filter(Boolean).join(', '),
    Parent: parent && <AgentLink id={parent.id} {...links} />,
    Branch: activity?.branch && <code>{activity.branch}</code>,
    Started:
      activity &&
      `${formatTime(activity.created_at)}, ${formatCount(spans.length, 'turn')} in ${formatDuration(worked)}`,
    Tokens: activity && describeUsage(activity.usage) + total,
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

function Log({ agent, tab, ...links }: Omit<Props, 'now' | 'setTab'>): VNode {
  const { items, failure } = useLog(agent.id)
  // An error without one of the runtime's codes affects the whole page, and the top banner shows it.
  const problem = DAMAGE_ADVICE[agent.state] ?? (typeof failure?.code === 'string' && failure.message)
  return (
    <>
      {problem && <p class="banner">{problem}</p>}
      {tab === 'Diff' ? <Diff agent={agent} items={items} /> : <Transcript agent={agent} items={items} {...links} />}
    </>
  )
}

export function Detail({ now, setTab, ...props }: Props): VNode {
  const { agent, tab, agentTree, select } = props
  return (
    <section class="detail" aria-label="Selected agent">
      <header class={agent.tone}>
        <div class="title">
          <span class="dot" />
          <h2>
            <bdi title={agent.label}>{agent.label}</bdi>
          </h2>
          <span class="state">{agent.waitingFor ? `waiting for its ${agent.waitingFor}` : agent.state}</span>
          {agent.live && <Stop key={agent.id} agent={agent} />}
        </div>
        <AgentFacts agent={agent} now={now} agentTree={agentTree} select={select} />
        <nav class="tabs" aria-label="View">
          {TABS.map((each) => (
            <button type="button" aria-pressed={each === tab} onClick={() => setTab(each)}>
              {each}
            </button>
          ))}
        </nav>
      </header>
      <Log key={`log ${agent.id}`} {...props} />
      <MessageForm key={agent.id} agent={agent} agentTree={agentTree} select={select} />
    </section>
  )
}
