// The parts that a transcript's blocks are built from.

import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import { ellipsize, head, oneLine } from '../../../runtime/util/text.ts'
import type { AgentTree } from './agent-tree.ts'
import { formatTime } from './format.ts'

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

/** A call that was refused has a label, and no agent. */
export function StepLink({ agentId, label, ...links }: LinkProps & { agentId?: string; label?: string }): VNode {
  return agentId === undefined ? <bdi>{label}</bdi> : <AgentLink id={agentId} {...links} />
}

/** Renders its contents only while it is open. */
export function Collapsible(props: {
  summary: VNode
  className: string
  open?: boolean
  children: ComponentChildren
}): VNode {
  const [open, setOpen] = useState(props.open ?? false)
  function onToggle({ currentTarget: details }: { currentTarget: HTMLDetailsElement }): void {
    setOpen(details.open)
    // A file's summary stays in sight, so it may be closed from far down.
    if (!details.open) details.scrollIntoView({ block: 'nearest' })
  }
  return (
    <details class={`fold ${props.className}`} open={open} onToggle={onToggle}>
      <summary>{props.summary}</summary>
      {open && <div class="inside">{props.children}</div>}
    </details>
  )
}

export function SummaryLine({ name, text, note }: { name: string; text: string; note?: string }): VNode {
  return (
    <>
      <b>{name}</b>
      <bdi class="gist">{oneLine(head(text, SUMMARY_CHARS))}</bdi>
      <span class="note">{note}</span>
    </>
  )
}

export function Card(props: {
  className: string
  title: ComponentChildren
  at: number
  children?: ComponentChildren
}): VNode {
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
