// Chooses the component for each kind of block.

import type { VNode } from 'preact'
import { type Agent, toneOf } from './agent-tree.ts'
import type { Block } from './arrange.ts'
import { Card, Collapsible, type LinkProps, StepLink, SummaryLine } from './blocks.tsx'
import { LandingDetails, MessageCard, ReportCard, RequestCard, SettlementCard } from './cards.tsx'
import { formatTime } from './format.ts'
import { Pending, Words } from './live.tsx'
import { ToolCall } from './rows.tsx'
import { RunSource } from './script.tsx'
import { Text } from './text.tsx'

export function BlockView({ block, agent, ...links }: LinkProps & { block: Block; agent: Agent }): VNode {
  switch (block.kind) {
    case 'message':
      return <MessageCard block={block} agent={agent} />
    case 'words':
      return <Words text={block.text} isGrowing={block.isGrowing} />
    case 'pending':
      return <Pending agent={agent} wait={block.wait} />
    case 'request':
      return <RequestCard block={block} />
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
    case 'report':
      return <ReportCard block={block} {...links} />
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
    case 'run':
      return (
        <Collapsible
          className="run"
          summary={<SummaryLine name="run" text={block.name ?? block.script} note={formatTime(block.at)} />}
        >
          <RunSource run={block} />
        </Collapsible>
      )
    case 'phase':
    case 'logged':
      return (
        <div class={block.kind}>
          <Text text={block.text} className={block.kind === 'logged' ? 'code' : undefined} />
          <time>{formatTime(block.at)}</time>
        </div>
      )
    case 'failure':
      return (
        <div class="failure">
          <StepLink agentId={block.agentId} label={block.label} {...links} />
          <Text text={block.cause} />
        </div>
      )
    case 'remark':
      return <p class="remark">{block.text}</p>
  }
}
