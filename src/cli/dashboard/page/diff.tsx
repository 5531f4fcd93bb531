import type { VNode } from 'preact'
import { useMemo, useRef, useState } from 'preact/hooks'
import type { Item } from '../items.ts'
import type { RouteOutputs } from '../routes.ts'
import type { Agent } from './agent-tree.ts'
import { Collapsible } from './blocks.tsx'
import { asRequestError, call, usePoll } from './client.ts'
import { formatCount, formatExact } from './format.ts'

type File = RouteOutputs['diff']['files'][number]

/** Files start open until this many lines are on the page. */
const OPEN_LINES = 1500
const LINE_CLASSES: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' }

function Counts({ added, deleted }: { added: number; deleted: number }): VNode {
  return (
    <>
      <span class="plus">+{formatExact(added)}</span>
      <span class="minus">−{formatExact(deleted)}</span>
    </>
  )
}

function FileView({ file, open }: { file: File; open: boolean }): VNode {
  const { path, status, renamedFrom, modes, lines, hunks = [] } = file
  const facts = [status !== 'modified' && status, modes && `mode ${modes.join(' → ')}`, !lines && 'binary']
  const isLeftOut = hunks.length === 0 && lines !== undefined && lines.added + lines.deleted > 0
  const summary = (
    <>
      <span class="gist" title={path}>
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
    <Collapsible className="file" open={open && (isLeftOut || hunks.length > 0)} summary={summary}>
      {hunks.map((line) => (
        <div class={LINE_CLASSES[line.charAt(0)]}>{line}</div>
      ))}
      {hunks.length === 0 && <div class="muted">{isLeftOut ? 'Too large to show here.' : 'No lines to show.'}</div>}
    </Collapsible>
  )
}

function Files({ files }: { files: File[] }): VNode {
  const sum = (side: 'added' | 'deleted'): number => files.reduce((all, { lines }) => all + (lines?.[side] ?? 0), 0)
  let shown = 0
  return (
    <>
      <p class="totals">
        {formatCount(files.length, 'file')} <Counts added={sum('added')} deleted={sum('deleted')} />
      </p>
      {files.map((file) => (
        <FileView key={file.path} file={file} open={(shown += file.hunks?.length ?? 1) <= OPEN_LINES} />
      ))}
    </>
  )
}

export function Diff({ agent, items }: { agent: Agent; items: Item[] }): VNode {
  const [diff, setDiff] = useState<RouteOutputs['diff'] & { problem?: string }>()
  // A diff costs several runs of git, so it is read again only when the log has grown, and one at a time.
  const { current: seen } = useRef({ logged: 0, read: -1 })
  seen.logged = items.length
  usePoll(async () => {
    const { logged, read } = seen
    if (logged === read) return false
    const reply = await call('diff', { agentId: agent.id }).catch((error: unknown) => ({
      files: [],
      cut: false,
      problem: asRequestError(error).message,
    }))
    seen.read = logged
    setDiff(reply)
    return false
  })
  const files = useMemo(() => diff && diff.files.length > 0 && <Files files={diff.files} />, [diff])
  const changed = [...new Set(items.flatMap((item) => (item.kind === 'changed' ? item.files : [])))]

  return (
    <div id="panel" role="region" aria-label="Diff" tabIndex={0}>
      {files}
      {diff?.cut && (
        <p class="remark">Not every line fits here. "subagent-mcp show {agent.id} --view diff" has more.</p>
      )}
      {diff?.files.length === 0 && (
        <>
          <p class="muted">{diff.problem ?? 'Its worktree has no changes.'}</p>
          {changed.length > 0 && <h3>Files that it changed</h3>}
          <div class="text code">{changed.join('\n')}</div>
        </>
      )}
    </div>
  )
}
