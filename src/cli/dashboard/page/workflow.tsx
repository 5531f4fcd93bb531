// A workflow's latest run: how far it has come, what failed, and its value.

import type { ComponentChildren, VNode } from 'preact'
import type { RunSummary } from '../../../runtime/contract/notice.ts'
import {
  type RunReport,
  STEP_STATES,
  type StepCounts,
  type StepState,
  totalOf,
} from '../../../runtime/contract/run-progress.ts'
import type { Item } from '../items.ts'
import { type Agent, describeState } from './agent-tree.ts'
import type { ItemOf } from './arrange.ts'
import { AgentLink, type LinkProps, StepLink } from './blocks.tsx'
import { formatCount, formatExact } from './format.ts'
import { Pending } from './live.tsx'
import type { Log } from './log.ts'
import { RunSource } from './script.tsx'
import { IN_HOST } from './place.ts'
import { Text } from './text.tsx'

const MOST_AT_WORK = 24
const LAST_LINES = 5

function latestRun(items: Item[]): Item[] {
  return items.slice(
    Math.max(
      0,
      items.findLastIndex(({ kind }) => kind === 'run'),
    ),
  )
}

function lastOf<Kind extends Item['kind']>(items: Item[], kind: Kind): ItemOf<Kind> | undefined {
  return items.findLast((item): item is ItemOf<Kind> => item.kind === kind)
}

function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section class="part" aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  )
}

function Phases({ run, isLive }: { run: RunReport; isLive: boolean }): VNode {
  const { phases, steps, more_phases: more } = run
  const always: StepState[] = isLive ? ['done', 'failed', 'running', 'queued'] : ['done', 'failed']
  const columns = STEP_STATES.filter((state) => always.includes(state) || steps[state] > 0)
  const row = (name: ComponentChildren, counts: StepCounts, isCurrent = false): VNode => (
    <tr aria-current={isCurrent ? 'step' : undefined}>
      <th scope="row">{name}</th>
      <td class="bar" aria-hidden="true">
        <div>
          {STEP_STATES.map(
            (state) => counts[state] > 0 && <span class={`of-${state}`} style={{ flexGrow: counts[state] }} />,
          )}
        </div>
      </td>
      {columns.map((state) => (
        <td class={counts[state] > 0 ? `of-${state}` : 'muted'}>
          {counts[state] > 0 ? formatExact(counts[state]) : '–'}
        </td>
      ))}
    </tr>
  )
  const hasPhases = phases.some(({ title }) => title !== '')
  return (
    <table class="phases" aria-label="Phases">
      <thead>
        <tr>
          <th scope="col">{hasPhases && 'Phase'}</th>
          <td class="bar" aria-hidden="true" />
          {columns.map((state) => (
            <th scope="col" class={`of-${state}`}>
              {state}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {hasPhases &&
          phases.map(({ title, ...counts }) =>
            row(title === '' ? <i>In no phase</i> : <bdi>{title}</bdi>, counts, isLive && title === run.phase),
          )}
      </tbody>
      {(phases.length !== 1 || !hasPhases) && (
        <tfoot>
          {row(
            more ? `All, with ${formatCount(more, 'more phase')}` : `All ${formatCount(totalOf(steps), 'step')}`,
            steps,
          )}
        </tfoot>
      )}
    </table>
  )
}

function Failures({ summary, showLog, ...links }: LinkProps & { summary: RunSummary; showLog: () => void }): VNode {
  const { failed, failures = [] } = summary
  const named = failures.reduce((sum, { steps, count }) => sum + (steps.length || count), 0)
  return (
    <Part title={formatCount(failed, 'failure')}>
      {failures.map(({ cause, count, steps }) => (
        <div class="failure">
          <p class="names">
            {steps.map(({ agent_id, label }) => (
              <StepLink agentId={agent_id} label={label} {...links} />
            ))}
            {count > Math.max(1, steps.length) && <span class="muted">{formatExact(count)} in all</span>}
          </p>
          <Text text={cause} />
        </div>
      ))}
      {named < failed && (
        <button type="button" class="link" onClick={showLog}>
          The log names every one
        </button>
      )}
    </Part>
  )
}

function AtWork({ steps, ...links }: LinkProps & { steps: Agent[] }): VNode {
  const shown = steps.toSorted((a, b) => Number(b.isAsking) - Number(a.isAsking)).slice(0, MOST_AT_WORK)
  return (
    <Part title="At work">
      <p class="names">
        {shown.map((step) => (
          <span key={step.id} class={step.tone}>
            <span class="dot" /> <AgentLink id={step.id} {...links} />
            {step.waitingFor && <span class="state"> {describeState(step).full}</span>}
          </span>
        ))}
        {steps.length > shown.length && <span class="muted">and {formatExact(steps.length - shown.length)} more</span>}
      </p>
    </Part>
  )
}

export function Progress({
  agent,
  log,
  showLog,
  ...links
}: LinkProps & { agent: Agent; log: Log; showLog: () => void }): VNode {
  const run = agent.activity?.workflow
  const items = latestRun(log.items)
  const value = lastOf(items, 'structured')
  const ending = lastOf(items, 'settlement')?.notice
  const lines = items.filter((item) => item.kind === 'logged').slice(-LAST_LINES)
  const atWork = agent.children.filter(({ live }) => live)
  return (
    <div id="panel" role="region" aria-label="Progress" tabIndex={0}>
      {run && <Phases run={run} isLive={agent.live} />}
      {log.now?.wait && <Pending agent={agent} wait={log.now.wait} />}
      {ending && ending.stop_reason !== 'completed' && (
        <Part title="Why it ended">
          <Text text={ending.diagnostic ?? ending.stop_reason} />
          <p class="muted">
            To go on from what is finished{IN_HOST ? ', ask in the conversation to resume ' : ': '}
            <code>{IN_HOST ? agent.id : `subagent-mcp workflow --resume-from ${agent.id}`}</code>
          </p>
        </Part>
      )}
      {run && run.summary.failed > 0 && <Failures summary={run.summary} showLog={showLog} {...links} />}
      {lines.length > 0 && (
        <Part title="Logged last">
          {lines.map(({ key, text }) => (
            <Text key={key} text={text} className="code" />
          ))}
        </Part>
      )}
      {/* Last, since it changes height all the time. */}
      {atWork.length > 0 && <AtWork steps={atWork} {...links} />}
      {ending?.stop_reason === 'completed' && (
        <Part title="Value">
          {value ? (
            <Text text={value.text} className="code boxed" />
          ) : (
            <p class="muted">The script returned nothing.</p>
          )}
        </Part>
      )}
    </div>
  )
}

export function ScriptView({ log }: { log: Log }): VNode {
  const run = lastOf(log.items, 'run')
  return (
    <div id="panel" role="region" aria-label="Script" tabIndex={0}>
      {run && <RunSource run={run} />}
    </div>
  )
}
