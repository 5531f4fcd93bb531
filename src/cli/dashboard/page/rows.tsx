// The blocks of a transcript that take one line until they are opened.

import type { VNode } from 'preact'
import type { Check, TurnOutcome } from '../../../runtime/contract/notice.ts'
import { verdictOf } from '../../../runtime/contract/verdicts.ts'
import type { BlockOf } from './arrange.ts'
import { Collapsible, SummaryLine } from './blocks.tsx'
import { formatDuration, formatExact } from './format.ts'
import { LiveOutput } from './live.tsx'
import { Text } from './text.tsx'

function noteOf({ result, running, at }: BlockOf<'call'>): string {
  if (result) return result.isError ? 'error' : formatDuration(result.at - at)
  return running ? `running ${formatDuration(Date.now() - at)}` : 'no result'
}

export function ToolCall({ block }: { block: BlockOf<'call'> }): VNode {
  const { name, gist, fields, result, running } = block
  return (
    <>
      <Collapsible
        className={`call${result?.isError ? ' failed' : ''}`}
        summary={<SummaryLine name={name} text={gist} note={noteOf(block)} />}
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
      {running?.output && <LiveOutput text={running.output} />}
    </>
  )
}

export function CheckRow({ name, check }: { name: string; check: Check }): VNode {
  return (
    <Collapsible
      className={`check${check.passed ? '' : ' failed'}`}
      summary={<SummaryLine name={name} text={check.command} note={verdictOf(check)} />}
    >
      <Text text={`$ ${check.command}\n${check.output}`} className="code result" />
    </Collapsible>
  )
}

export function FailedTurnRow({ turn: { stop_reason, diagnostic = '' } }: { turn: TurnOutcome }): VNode {
  return (
    <Collapsible className="failed" summary={<SummaryLine name="Earlier turn" text={diagnostic} note={stop_reason} />}>
      <Text text={diagnostic} />
    </Collapsible>
  )
}

export function ListRow({ name, list }: { name: string; list: string[] }): VNode {
  return (
    <Collapsible
      className="list"
      summary={<SummaryLine name={name} text={list.join(', ')} note={formatExact(list.length)} />}
    >
      <Text text={list.join('\n')} className="code" />
    </Collapsible>
  )
}
