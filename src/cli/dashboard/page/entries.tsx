import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import { ellipsize, head, oneLine } from '../../../runtime/util/text.ts'
import type { Entry, ItemOf } from './arrange.ts'
import { type Forest, toneOf } from './forest.ts'
import { counted, describeUsage, duration, exact, moment } from './format.ts'

/** Laying out megabytes of text takes seconds, so it waits to be asked for. */
const TEXT_CHARS = 6000
const GIST_CHARS = 160

export interface Links {
  forest: Forest
  select: (id: string) => void
}

export function AgentLink({ id, forest, select }: Links & { id: string }): VNode {
  const agent = forest.byId.get(id)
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

function Text({ text, look = '' }: { text: string; look?: string }): VNode {
  const [chars, setChars] = useState(TEXT_CHARS)
  return (
    <div class={`text ${look}`}>
      {head(text, chars)}
      {text.length > chars && (
        <button type="button" class="link more" onClick={() => setChars(chars * 8)}>
          Show more ({exact(text.length - chars)} characters left)
        </button>
      )}
    </div>
  )
}

/** Its contents exist only while it is open. */
export function Fold(props: { summary: VNode; look: string; open?: boolean; children: ComponentChildren }): VNode {
  const [open, setOpen] = useState(props.open ?? false)
  return (
    <details class={`fold ${props.look}`} open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{props.summary}</summary>
      {open && <div class="inside">{props.children}</div>}
    </details>
  )
}

function Gist({ name, text, note }: { name: string; text: string; note?: string }): VNode {
  return (
    <>
      <b>{name}</b>
      <bdi class="gist">{oneLine(head(text, GIST_CHARS))}</bdi>
      <span class="note">{note}</span>
    </>
  )
}

function Card(props: { look: string; title: ComponentChildren; at: number; children?: ComponentChildren }): VNode {
  return (
    <article class={`card ${props.look}`}>
      <header>
        <span>{props.title}</span>
        <time>{moment(props.at)}</time>
      </header>
      {props.children}
    </article>
  )
}

function ToolCall({ entry }: { entry: Extract<Entry, { kind: 'call' }> }): VNode {
  const { name, gist, fields, result, at } = entry
  const note = result ? (result.isError ? 'error' : duration(result.at - at)) : 'no result'
  return (
    <Fold look={`call${result?.isError ? ' failed' : ''}`} summary={<Gist name={name} text={gist} note={note} />}>
      <dl>
        {fields.map(([field, value]) => (
          <div>
            <dt>{field}</dt>
            <dd>
              <Text text={value} look="code" />
            </dd>
          </div>
        ))}
      </dl>
      {result && <Text text={result.text} look="code result" />}
    </Fold>
  )
}

function SettlementCard({ entry: { notice, own, at }, ...links }: Links & { entry: ItemOf<'settlement'> }): VNode {
  const lists = { 'Changed files': notice.changed_files, Denied: notice.denied, Notes: notice.notes }
  const facts = [
    notice.usage && describeUsage(notice.usage),
    notice.branch,
    notice.parked && `${counted(notice.parked, 'message')} parked until the next one`,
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
      : <b class="state">{notice.stop_reason}</b>
    </>
  )
  return (
    <Card look={`settlement ${toneOf(notice.stop_reason)}`} title={title} at={at}>
      {/* Its own answer is just above. */}
      {!own && notice.output !== '' && <Text text={notice.output} look="quoted" />}
      {!own && notice.structured !== undefined && (
        <Text text={JSON.stringify(notice.structured, null, 2)} look="quoted code" />
      )}
      {notice.diagnostic && <Text text={notice.diagnostic} />}
      {facts.length > 0 && <p class="muted">{facts.join(' · ')}</p>}
      {Object.entries(lists).map(
        ([name, list]) =>
          list && (
            <Fold look="list" summary={<Gist name={name} text={list.join(', ')} note={exact(list.length)} />}>
              <Text text={list.join('\n')} look="code" />
            </Fold>
          ),
      )}
    </Card>
  )
}

export function EntryView({ entry, ...links }: Links & { entry: Entry }): VNode {
  switch (entry.kind) {
    case 'message':
      return (
        <Card
          look={`message${entry.waiting ? ' waiting' : ''}`}
          title={entry.waiting ? 'Message, not run yet' : 'Message'}
          at={entry.at}
        >
          <Text text={entry.text} />
        </Card>
      )
    case 'words':
      return <Text text={entry.text} look="words" />
    case 'reasoning':
    case 'denied':
    case 'structured':
      return (
        <Fold
          look={entry.kind}
          open={entry.kind === 'structured'}
          summary={<Gist name={entry.kind} text={entry.text} />}
        >
          <Text text={entry.text} look={entry.kind === 'reasoning' ? '' : 'code'} />
        </Fold>
      )
    case 'call':
      return <ToolCall entry={entry} />
    case 'report': {
      const from = (
        <>
          Report from <AgentLink id={entry.notice.agent_id} {...links} />
        </>
      )
      return (
        <Card look="report" title={entry.own ? 'Report to its parent' : from} at={entry.at}>
          <Text text={entry.notice.output} />
        </Card>
      )
    }
    case 'settlement':
      return <SettlementCard entry={entry} {...links} />
    case 'ended':
      return (
        <Card
          look={`ended ${toneOf(entry.stopReason)}`}
          title={
            <>
              Turn ended: <b class="state">{entry.stopReason}</b>
            </>
          }
          at={entry.at}
        >
          {entry.diagnostic && <Text text={entry.diagnostic} />}
        </Card>
      )
    case 'remark':
      return <p class="remark">{entry.text}</p>
  }
}
