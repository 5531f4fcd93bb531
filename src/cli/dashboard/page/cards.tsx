// The blocks of a transcript that pass between an agent and its parent or a person.

import type { VNode } from 'preact'
import type { Landing } from '../../../runtime/contract/notice.ts'
import { headlineOf, isFailedLanding } from '../../../runtime/contract/verdicts.ts'
import { type Agent, toneOf } from './agent-tree.ts'
import type { BlockOf, ItemOf } from './arrange.ts'
import { AgentLink, Card, type LinkProps } from './blocks.tsx'
import { Withdraw } from './controls.tsx'
import { describeUsage, formatCount, formatExact } from './format.ts'
import { CheckRow, FailedTurnRow, ListRow } from './rows.tsx'
import { Text } from './text.tsx'

const ROLES = { message: 'Message', steer: 'Steer', answer: 'Answer' }
const FATES = {
  ran: '',
  joined: ', read during the turn',
  queued: ', not read yet',
  parked: ', parked until the next message',
  withdrawn: ', withdrawn',
}
const PLACES = { host: 'in the host', command: 'by command', dashboard: 'on the dashboard', library: 'by a program' }

export function MessageCard({ block, agent }: { block: BlockOf<'message'>; agent: Agent }): VNode {
  const { id, role = 'message', fate, text, remarks, at } = block
  const isWaiting = fate === 'queued' || fate === 'parked'
  return (
    <Card className={`message ${role} ${isWaiting ? 'waiting' : fate}`} title={ROLES[role] + FATES[fate]} at={at}>
      <Text text={text} />
      {remarks.map((remark) => (
        <p class="muted">{remark}</p>
      ))}
      {isWaiting && <Withdraw agent={agent} messageId={id} />}
    </Card>
  )
}

export function ReportCard({ block: { notice, own, at }, ...links }: LinkProps & { block: ItemOf<'report'> }): VNode {
  const title = (
    <>
      {notice.question ? 'Question' : 'Report'}
      {own ? ' to its parent' : ' from '}
      {!own && <AgentLink id={notice.agent_id} {...links} />}
    </>
  )
  return (
    <Card className={`report${notice.question ? ' question' : ''}`} title={title} at={at}>
      <Text text={notice.output} markdown />
    </Card>
  )
}

function outcomeOf({ outcome }: BlockOf<'request'>): [tone: string, words: string] {
  if (outcome === 'open') return ['running', 'waiting for a person']
  if (outcome === 'lapsed') return ['aborted', 'not answered before its turn ended']
  return [outcome.granted ? 'completed' : 'failed', `${outcome.granted ? 'approved' : 'denied'} ${PLACES[outcome.by]}`]
}

/** The reason is the child's own words, so it is not even read as Markdown. */
export function RequestCard({ block }: { block: BlockOf<'request'> }): VNode {
  const { access, reason, at } = block
  const [tone, words] = outcomeOf(block)
  const [verb, target] = 'write' in access ? ['write in', access.write] : ['reach', access.domain]
  const title = (
    <>
      Asked for access: <b class="state">{words}</b>
    </>
  )
  return (
    <Card className={`access ${tone}`} title={title} at={at}>
      <div class="text">
        To {verb} <bdi class="code">{target}</bdi>
      </div>
      <Text text={reason} className="quoted" />
    </Card>
  )
}

export function LandingDetails({ landing: { reason, conflicts, check } }: { landing: Landing }): VNode {
  return (
    <>
      {reason && <Text text={reason} />}
      {conflicts && <ListRow name="Conflicts" list={conflicts} />}
      {check && <CheckRow name="Check of the merge" check={check} />}
    </>
  )
}

export function SettlementCard({
  block: { notice, own, at },
  ...links
}: LinkProps & { block: ItemOf<'settlement'> }): VNode {
  const { landing, check, workflow: run } = notice
  const tone = landing ? (isFailedLanding(landing) ? 'failed' : 'completed') : toneOf(notice.stop_reason)
  const lists = { 'Changed files': notice.changed_files, Denied: notice.denied, Notes: notice.notes }
  const facts = [
    run && `${formatCount(run.ran, 'step')} ran, ${formatExact(run.reused)} reused, ${formatExact(run.failed)} failed`,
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
      {/* A turn that gave no value for its schema ended as completed, and fails only here. */}
      {notice.earlier_turns?.map((turn) => toneOf(turn.stop_reason) === 'failed' && <FailedTurnRow turn={turn} />)}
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
