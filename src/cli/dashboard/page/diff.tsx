import type { VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import type { Item } from '../items.ts'
import type { RouteOutputs } from '../routes.ts'
import type { Agent } from './agent-tree.ts'
import { Collapsible } from './blocks.tsx'
import { call, useReply } from './client.ts'
import { formatCount, formatExact } from './format.ts'
import { LargePatch, Patch } from './patch.tsx'

type File = RouteOutputs['diff']['files'][number]

/** Files start open until this many changed lines are on the page. */
const OPEN_LINES = 1500

function Counts({ added, deleted }: { added: number; deleted: number }): VNode {
  return (
    <>
      <span class="plus">+{formatExact(added)}</span>
      <span class="minus">−{formatExact(deleted)}</span>
    </>
  )
}

function lengthOf({ lines }: File): number {
  return lines ? lines.added + lines.deleted : 0
}

function FileBody({ agentId, file }: { agentId: string; file: File }): VNode {
  const { lines, patch, key } = file
  if (!lines) return <p class="muted">A binary file has no lines to show.</p>
  if (lengthOf(file) === 0) return <p class="muted">No line changed.</p>
  if (patch !== undefined) return <Patch text={patch} />
  return <LargePatch key={`${lines.added} ${lines.deleted}`} agentId={agentId} fileKey={key} />
}

function FileView({ agentId, file, open }: { agentId: string; file: File; open: boolean }): VNode {
  const { path, status, renamedFrom, modes, lines } = file
  const facts = [status !== 'modified' && status, modes && `mode ${modes.join(' → ')}`, !lines && 'binary']
  const summary = (
    <>
      <span class="gist">
        {renamedFrom !== undefined && (
          <>
            <bdi>{renamedFrom}</bdi> →{' '}
          </>
        )}
        <bdi>{path}</bdi>
      </span>
      <span class="note muted">{facts.filter(Boolean).join(', ')}</span>
      {lines && <Counts {...lines} />}
    </>
  )
  return (
    <Collapsible className="file" open={open} summary={summary}>
      <FileBody agentId={agentId} file={file} />
    </Collapsible>
  )
}

function Files({ agentId, files }: { agentId: string; files: File[] }): VNode {
  const sum = (side: 'added' | 'deleted'): number => files.reduce((all, { lines }) => all + (lines?.[side] ?? 0), 0)
  let shown = 0
  const startsOpen = (file: File): boolean =>
    file.patch !== undefined && lengthOf(file) > 0 && (shown += lengthOf(file)) <= OPEN_LINES
  return (
    <>
      <p class="totals">
        {formatCount(files.length, 'file')} <Counts added={sum('added')} deleted={sum('deleted')} />
      </p>
      {files.map((file) => (
        <FileView key={file.key} agentId={agentId} file={file} open={startsOpen(file)} />
      ))}
    </>
  )
}

export function Diff({ agent, items }: { agent: Agent; items: Item[] }): VNode {
  // A diff costs several runs of git.
  const [files, failure] = useReply(async () => (await call('diff', { agentId: agent.id })).files, items.length)
  const list = useMemo(() => files?.[0] && <Files agentId={agent.id} files={files} />, [files])
  const changed = [...new Set(items.flatMap((item) => (item.kind === 'changed' ? item.files : [])))]

  return (
    <div id="panel" role="region" aria-label="Diff" tabIndex={0}>
      {failure && <p class="muted">{failure.message}</p>}
      {!failure && !list && <p class="muted">{files ? 'Git has no changes of this agent.' : 'Reading the diff…'}</p>}
      {list}
      {!list && (failure ?? files) && changed.length > 0 && (
        <>
          <h3>Files that it changed</h3>
          <div class="text code">{changed.join('\n')}</div>
        </>
      )}
    </div>
  )
}
