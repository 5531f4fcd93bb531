// The components that draw each kind of block in a transcript.

import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Check, Landing } from '../../../runtime/contract/notice.ts'
import { headlineOf, isFailedLanding, verdictOf } from '../../../runtime/contract/verdicts.ts'
import { ellipsize, head, oneLine } from '../../../runtime/util/text.ts'
import { type AgentTree, toneOf } from './agent-tree.ts'
import type { Block, ItemOf } from './arrange.ts'
import { describeUsage, formatCount, formatDuration, formatExact, formatTime } from './format.ts'
import { Text } from './text.tsx'

const SUMMARY_CHARS = 160

export interface LinkProps {
  agentTree: AgentTree
  select: (id: string) => void
}

export function AgentLink({ id, agentTree, select }: LinkProps & { id: string }): VNode {
  const agent = agentTree.byId.get(id)
  if (!agent) return <code>{id}</code>
  const follow = (): void => {
    select(id)
    document.getElementById('tree')?.focus()
  }
  return (
    <button type="button" class="link" onClick={follow}>
      <bdi>{ellipsize(agent.label, 60)}</bdi>
    </button>
  )
}

/** Renders its contents only while it is open. */
export function Collapsible(props: {
  summary: VNode
  className: string
  open?: boolean
  children: ComponentChildren
}): VNode {
  const [open, setOpen] = useState(props.open ?? false)
  return (
    <details
      class={`fold ${props.className}`}
      open={open}
      onToggle={({ currentTarget }) => setOpen(currentTarget.open)}
    >
      <summary>{props.summary}</summary>
      {open && <div class="inside">{props.children}</div>}
    </details>
  )
}

function SummaryLine({ name, text, note }: { name: string; text: string; note?: string }): VNode {
  return (
    <>
      <b>{name}</b>
      <bdi class="gist">{oneLine(head(text, SUMMARY_CHARS))}</bdi>
      <span class="note">{note}</span>
    </>
  )
}

function Card(props: { className: string; title: ComponentChildren; at: number; children?: ComponentChildren }): VNode {
  return (
    <article class={`card ${props.className}`}>
      <header>
        <span>{props.title}</span>
        <time>{formatTime(props.at)}</time>
      </header>
      {props.children}
    </article>
  )
}

function ToolCall({ block }: { block: Extract<Block, { kind: 'call' }> }): VNode {
  const { name, gist, fields, result, at } = block
  const note = result ? (result.isError ? 'error' : formatDuration(result.at - at)) : 'no result'
  return (
    <Collapsible
      className={`call${result?.isError ? ' failed' : ''}`}
      summary={<SummaryLine name={name} text={gist} note={note} />}
    >
      <dl>
        {fields.map(([field, value]) => (
          <div>
            <dt>{field}</dt>
            <dd>
              <Text text={value} className="code" />
            </dd>
          </div>
        ))}
      </dl>
      {result && <Text text={result.text} className="code result" />}
    </Collapsible>
  )
}

function CheckRow({ name, check }: { name: string; check: Check }): VNode {
  return (
    <Collapsible
      className={`check${check.passed ? '' : ' failed'}`}
      summary={<SummaryLine name={name} text={check.command} note={verdictOf(check)} />}
    >
      <Text text={`$ ${check.command}\n${check.output}`} className="code result" />
    </Collapsible>
  )
}

function ListRow({ name, list }: { name: string; list: string[] }): VNode {
  return (
    <Collapsible
      className="list"
      summary={<SummaryLine name={name} text={list.join(', ')} note={formatExact(list.length)} />}
    >
      <Text text={list.join('\n')} className="code" />
    </Collapsible>
  )
}

function LandingDetails({ landing: { reason, conflicts, check } }: { landing: Landing }): VNode {
  return (
    <>
      {reason && <Text text={reason} />}
      {conflicts && <ListRow name="Conflicts" list={conflicts} />}
      {check && <CheckRow name="Check of the merge" check={check} />}
    </>
  )
}

function SettlementCard({ block: { notice, own, at }, ...links }: LinkProps & { block: ItemOf<'settlement'> }): VNode {
  const { landing, check } = notice
  const tone = landing ? (isFailedLanding(landing) ? 'failed' : 'completed') : toneOf(notice.stop_reason)
  const lists = { 'Changed files': notice.changed_files, Denied: notice.denied, Notes: notice.notes }
  const facts = [
    notice.usage && describeUsage(notice.usage),
    notice.branch,
    notice.parked && `${formatCount(notice.parked, 'message')} parked until the next one`,
  ].filter(Boolean)
  const title = (
    <>
      {own ? (
        'Settled'
      ) : (
        <>
          <AgentLink id={notice.agent_id} {...links} /> settled
        </>
      )}
      :{' '}
      <b class="state">
        {landing ? headlineOf({ ...landing, commit: landing.commit?.slice(0, 10) }) : notice.stop_reason}
      </b>
    </>
  )
  return (
    <Card className={`settlement ${tone}`} title={title} at={at}>
      {/* Its own answer is just above. */}
      {!own && !notice.repeated && notice.output !== '' && <Text text={notice.output} className="quoted" markdown />}
      {!own && !notice.repeated && notice.structured !== undefined && (
        <Text text={JSON.stringify(notice.structured, null, 2)} className="quoted code" />
      )}
      {!notice.repeated && notice.diagnostic && <Text text={notice.diagnostic} />}
      {landing && <LandingDetails landing={landing} />}
      {!notice.repeated && check && <CheckRow name="Check" check={check} />}
      {facts.length > 0 && <p class="muted">{facts.join(' · ')}</p>}
      {Object.entries(lists).map(([name, list]) => list && <ListRow name={name} list={list} />)}
    </Card>
  )
}

export function BlockView({ block, ...links }: LinkProps & { block: Block }): VNode {
  switch (block.kind) {
    case 'message':
      return (
        <Card
          className={`message${block.waiting ? ' waiting' : ''}`}
          title={block.waiting ? 'Message, not run yet' : 'Message'}
          at={block.at}
        >
          <Text text={block.text} />
        </Card>
      )
    case 'words':
      return <Text text={block.text} className="words" markdown />
    case 'reasoning':
    case 'denied':
    case 'structured':
      return (
        <Collapsible
          className={block.kind}
          open={block.kind === 'structured'}
          summary={<SummaryLine name={block.kind} text={block.text} />}
        >
          {block.kind === 'reasoning' ? (
            <Text text={block.text} markdown />
          ) : (
            <Text text={block.text} className="code" />
          )}
        </Collapsible>
      )
    case 'call':
      return <ToolCall block={block} />
    case 'report': {
      const from = (
        <>
          Report from <AgentLink id={block.notice.agent_id} {...links} />
        </>
      )
      return (
        <Card className="report" title={block.own ? 'Report to its parent' : from} at={block.at}>
          <Text text={block.notice.output} markdown />
        </Card>
      )
    }
    case 'settlement':
      return <SettlementCard block={block} {...links} />
    case 'ended':
      return (
        <Card
          className={`ended ${toneOf(block.stopReason)}`}
          title={
            <>
              Turn ended: <b class="state">{block.stopReason}</b>
            </>
          }
          at={block.at}
        >
          {block.diagnostic && <Text text={block.diagnostic} />}
        </Card>
      )
    case 'checked':
      return (
        <Collapsible
          className={`check${block.passed ? '' : ' failed'}`}
          summary={
            <SummaryLine
              name="check"
              text={block.output.trimEnd().split('\n').at(-1) ?? ''}
              note={block.passed ? 'passed' : 'failed'}
            />
          }
        >
          <Text text={block.output} className="code result" />
        </Collapsible>
      )
    case 'returned':
      return (
        <Card className="ended aborted" title="Landing given back to it to mend" at={block.at}>
          <LandingDetails landing={block.landing} />
        </Card>
      )
    case 'remark':
      return <p class="remark">{block.text}</p>
  }
}
