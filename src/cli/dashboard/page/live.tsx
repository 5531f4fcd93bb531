// Draws what an agent is doing right now, which its log does not have yet.

import { createContext, type VNode } from 'preact'
import { useContext, useRef, useState } from 'preact/hooks'
import { describeWait, type Wait } from '../../../runtime/contract/now.ts'
import type { Agent } from './agent-tree.ts'
import { formatDuration } from './format.ts'
import { Text } from './text.tsx'

/** Whether the view is at the end of the transcript. */
export const Following = createContext(true)

/** Only the end of a long stream is sent. It must not slide away under someone who has scrolled up to read it. */
function useSteady(text: string, isBeingRead: boolean): string {
  const shown = useRef(text)
  if (!isBeingRead || text.startsWith(shown.current)) shown.current = text
  return shown.current
}

export function Words({ text, isGrowing = false }: { text: string; isGrowing?: boolean }): VNode {
  const shown = useSteady(text, !useContext(Following) && isGrowing)
  return <Text text={shown} className="words" markdown isGrowing={isGrowing} />
}

export function LiveOutput({ text }: { text: string }): VNode {
  // The box is laid out from its end, so its position counts down from 0.
  const [heldAt, setHeldAt] = useState<string>()
  const shown = useSteady(heldAt ?? text, !useContext(Following))
  return (
    <div class="output" onScroll={({ currentTarget }) => setHeldAt(currentTarget.scrollTop < -1 ? shown : undefined)}>
      <div class="text">{shown.trimEnd()}</div>
    </div>
  )
}

/** A runtime of release 0.1.0 tells of no waits. */
function waitOf({ state }: Agent): Wait | undefined {
  return state === 'idle' ? { for: 'children' } : undefined
}

export function Pending({ agent, wait = waitOf(agent) }: { agent: Agent; wait?: Wait }): VNode {
  const now = Date.now()
  const words = wait ? describeWait(wait, now) : 'working'
  return (
    <div class={`pending ${agent.tone}`}>
      <span class="dot" /> {words.charAt(0).toUpperCase() + words.slice(1)}
      {wait?.since !== undefined && ` (${formatDuration(now - wait.since)} so far)`}
      {wait?.cause && <Text text={wait.cause} />}
      {wait?.command && <Text text={`$ ${wait.command}`} className="code" />}
      {wait?.output && <LiveOutput text={wait.output} />}
    </div>
  )
}
