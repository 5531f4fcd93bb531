import type { VNode } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { Item } from '../items.ts'
import type { RouteOutputs } from '../routes.ts'
import type { Agent } from './agent-tree.ts'
import { Collapsible } from './blocks.tsx'
import { asRequestError, call } from './client.ts'

/** Files start open until this many lines are on the page. */
const OPEN_LINES = 1500
const LINE_CLASSES: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' }

function Files({ patch }: { patch: string }): VNode {
  let total = 0
  const files = patch
    .split(/^diff --git /m)
    .filter(Boolean)
    .map((section) => {
      const [title = '', ...rest] = section.replace(/\n$/, '').split('\n')
      // A file without hunks, such as a binary one, has only its header to show.
      const lines = rest.slice(
        Math.max(
          0,
          rest.findIndex((line) => line.startsWith('@@')),
        ),
      )
      const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length
      total += lines.length
      const summary = (
        <>
          <bdi class="gist">{/^a\/(.*) b\/\1$/.exec(title)?.[1] ?? title}</bdi>
          <span class="plus">+{count('+')}</span>
          <span class="minus">−{count('-')}</span>
        </>
      )
      return (
        <Collapsible key={title} className="file" open={total <= OPEN_LINES} summary={summary}>
          {lines.map((line) => (
            <div class={LINE_CLASSES[line.charAt(0)]}>{line}</div>
          ))}
        </Collapsible>
      )
    })
  return <>{files}</>
}

export function Diff({ agent, items }: { agent: Agent; items: Item[] }): VNode {
  const [diff, setDiff] = useState<RouteOutputs['diff'] & { problem?: string }>()
  // Only a settlement commits, so only a settlement changes the diff.
  const settlements = items.filter((item) => item.kind === 'settlement' && item.own).length
  const isRead = items.length > 0
  useEffect(() => {
    let wanted = isRead
    if (wanted) {
      void call('diff', { agentId: agent.id })
        .catch((error: unknown) => ({ text: '', cut: false, problem: asRequestError(error).message }))
        .then((reply) => wanted && setDiff(reply))
    }
    return () => {
      wanted = false
    }
  }, [settlements, isRead])
  const files = useMemo(() => <Files patch={diff?.text ?? ''} />, [diff])
  const changed = [...new Set(items.flatMap((item) => (item.kind === 'changed' ? item.files : [])))]

  return (
    <div id="panel" role="region" aria-label="Diff" tabIndex={0}>
      {files}
      {diff?.cut && <p class="remark">The diff is cut here. Its branch has all of it.</p>}
      {diff?.text === '' && (
        <>
          <p class="muted">{diff.problem ?? 'Nothing is committed. Changes are committed when the agent settles.'}</p>
          {changed.length > 0 && <h3>Files that it changed</h3>}
          <div class="text code">{changed.join('\n')}</div>
        </>
      )}
    </div>
  )
}
