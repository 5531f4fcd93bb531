// Draws the lines of one file of a diff.

import type { VNode } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import type { RouteOutputs } from '../routes.ts'
import { asRequestError, call } from './client.ts'

/** The browser lays out only the groups in sight. */
const GROUP_LINES = 200

interface Line {
  text: string
  kind?: 'added' | 'removed' | 'hunk'
  /** Its number before and after the change. */
  before?: number
  after?: number
}

/** Without git's headers, which the file's summary stands for. */
function linesOf(patch: string): Line[] {
  const lines: Line[] = []
  let next: { before: number; after: number } | undefined
  for (const text of patch.split('\n')) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text)
    if (hunk) next = { before: Number(hunk[1]), after: Number(hunk[2]) }
    else if (text.startsWith('diff --git ')) next = undefined
    if (!next || text === '') continue
    if (text.startsWith('+')) lines.push({ text, kind: 'added', after: next.after++ })
    else if (text.startsWith('-')) lines.push({ text, kind: 'removed', before: next.before++ })
    else if (text.startsWith(' ')) lines.push({ text, before: next.before++, after: next.after++ })
    else lines.push({ text, kind: 'hunk' })
  }
  return lines
}

export function Patch({ text }: { text: string }): VNode {
  return useMemo(() => {
    const lines = linesOf(text)
    const groups = Array.from({ length: Math.ceil(lines.length / GROUP_LINES) }, (_, index) =>
      lines.slice(index * GROUP_LINES, (index + 1) * GROUP_LINES),
    )
    const highest = lines.reduce((most, { before = 0, after = 0 }) => Math.max(most, before, after), 0)
    return (
      <div style={{ '--digits': String(highest).length }}>
        {groups.map((group) => (
          <div class="lines" style={{ '--count': group.length }}>
            {group.map((line) => (
              <div class={line.kind} data-before={line.before} data-after={line.after}>
                {line.text}
              </div>
            ))}
          </div>
        ))}
      </div>
    )
  }, [text])
}

/** A patch that did not come with the list of files. */
export function LargePatch({ agentId, fileKey }: { agentId: string; fileKey: string }): VNode {
  const [{ text, next }, setRead] = useState<RouteOutputs['patch']>({ text: '', next: 0 })
  const [busy, setBusy] = useState(false)
  const [problem, setProblem] = useState<string>()
  async function readOn(button?: HTMLElement): Promise<void> {
    if (busy || next === undefined) return
    setBusy(true)
    try {
      const page = await call('patch', { agentId, key: fileKey, offset: next })
      // The button is about to disappear.
      if (page.next === undefined && button === document.activeElement)
        button?.closest('details')?.querySelector('summary')?.focus({ preventScroll: true })
      setRead({ text: text + page.text, next: page.next })
      setProblem(undefined)
    } catch (error) {
      setProblem(asRequestError(error).message)
    }
    setBusy(false)
  }
  useEffect(() => void readOn(), [])
  return (
    <>
      <Patch text={text} />
      {problem && <p class="problem">{problem}</p>}
      {next !== undefined && (
        <p>
          <button type="button" class="link" onClick={({ currentTarget }) => void readOn(currentTarget)}>
            {problem ? 'Try again' : busy || next === 0 ? 'Reading…' : 'Show more lines'}
          </button>
        </p>
      )}
    </>
  )
}
