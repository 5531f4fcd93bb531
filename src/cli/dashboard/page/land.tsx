// The form that merges, squashes or discards an agent's branch.

import type { VNode } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import type { LandOptions } from '../../../runtime/contract/api.ts'
import { useAction } from './action.tsx'
import { type Agent, isRoots } from './agent-tree.ts'
import { call } from './client.ts'
import { newId } from './new-id.ts'

type How = NonNullable<LandOptions['how']>

const WAYS: Record<How, { name: string; button: string; effect: string }> = {
  merge: { name: 'Merge', button: 'Merge into my branch', effect: 'Keeps its commits.' },
  squash: { name: 'Squash', button: 'Squash onto my branch', effect: 'Makes one commit of its work.' },
  discard: { name: 'Discard', button: 'Delete its work', effect: 'Deletes its branch and its worktree for good.' },
}

export function isLandable(agent: Agent): boolean {
  const { live, status, activity } = agent
  return isRoots(agent) && !live && status !== undefined && activity?.branch !== undefined
}

export function LandForm({ agent, close }: { agent: Agent; close: (isAccepted: boolean) => void }): VNode {
  const [how, setHow] = useState<How>('merge')
  const [message, setMessage] = useState('')
  const [resolve, setResolve] = useState(false)
  // The same while the form says the same, so that trying again after a lost reply lands once.
  const callId = useMemo(newId, [how, message, resolve])
  const action = useAction()
  const commits = how !== 'discard'

  function land(): void {
    const options = commits ? { message: message.trim() || undefined, resolve } : {}
    action.run(() => call('land', { agentId: agent.id, callId, how, ...options }).then(() => close(true)))
  }

  return (
    // Not a form that Enter submits: the key that picks "Discard" must not also confirm it.
    <div class="land" role="group" aria-label="Land">
      <div class="actions">
        {(['merge', 'squash', 'discard'] as const).map((each) => (
          <label>
            <input type="radio" name="how" checked={each === how} onChange={() => setHow(each)} /> {WAYS[each].name}
          </label>
        ))}
      </div>
      {commits && (
        <div class="actions">
          <input
            type="text"
            aria-label="Commit text"
            placeholder="Commit message (optional)"
            value={message}
            onInput={({ currentTarget }) => setMessage(currentTarget.value)}
          />
          {agent.status !== 'done' && (
            <label>
              <input type="checkbox" checked={resolve} onChange={() => setResolve(!resolve)} /> Have it mend a conflict
              or a failed check
            </label>
          )}
        </div>
      )}
      {action.problem}
      <div class="actions">
        <span class="muted">
          {WAYS[how].effect} {commits && 'Nothing moves if there is a conflict, or its check fails on the result.'}
        </span>
        <button type="button" onClick={() => close(false)}>
          Cancel
        </button>
        <button type="button" class={`primary${commits ? '' : ' danger'}`} aria-disabled={action.busy} onClick={land}>
          {WAYS[how].button}
        </button>
      </div>
    </div>
  )
}
