// The buttons that stop an agent, or take back its message.

import type { VNode } from 'preact'
import { type Action, singly, useAction } from './action.tsx'
import { type Agent, descendantsOf, isRoots } from './agent-tree.ts'
import { call } from './client.ts'
import { formatExact } from './format.ts'

/** Those that a Stop of this agent alone leaves at work. A one-shot takes its tree with it. */
function survivorsOf(agent: Agent): Agent[] {
  if (agent.activity?.mode === 'one-shot') return []
  return descendantsOf(agent).filter(({ live, isStopped }) => live && !isStopped)
}

/** What Stop will do, or has done, to an agent with live descendants. */
export function stopNote(agent: Agent): string | undefined {
  if (!agent.live || !(agent.steps || agent.children.some(({ live }) => live))) return undefined
  if (agent.steps) return 'Stop ends its steps too. What they have finished is kept for a resume.'
  if (agent.activity?.mode === 'one-shot') return 'It is one-shot, so Stop ends its descendants too.'
  const { length } = survivorsOf(agent)
  if (length === 0) return undefined
  const others = length === 1 ? '1 descendant' : `${formatExact(length)} descendants`
  return agent.isStopped
    ? `Stopped, with ${others} still at work. When that work ends, it settles as aborted, with no answer. A message lets it go on.`
    : `Stop cancels its answer, and leaves ${others} at work. Stop tree stops all.`
}

export function StopButtons({ agent, action }: { agent: Agent; action: Action }): VNode | null {
  if (!agent.live) return null
  const button = (name: string, tree: boolean): VNode => (
    <button
      key={name}
      type="button"
      class="stop"
      aria-disabled={action.busy}
      onClick={singly(() => action.run(() => call('interrupt', { agentId: agent.id, tree })))}
    >
      {name}
    </button>
  )
  return (
    <div class="stops">
      {!agent.isStopped && button('Stop', false)}
      {survivorsOf(agent).length > 0 && button('Stop tree', true)}
    </div>
  )
}

/** For a message that has not run. */
export function Withdraw({ agent, messageId }: { agent: Agent; messageId: string }): VNode | null {
  const action = useAction()
  if (!isRoots(agent)) return null
  return (
    <div class="withdraw">
      {action.problem}
      <button
        type="button"
        aria-disabled={action.busy}
        onClick={singly(() => action.run(() => call('withdraw', { agentId: agent.id, messageId })))}
      >
        Withdraw
      </button>
    </div>
  )
}
