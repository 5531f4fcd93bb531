// The form that sends an agent a follow-up, a steer or an answer.

import type { VNode } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import type { Receipt } from '../../../runtime/contract/api.ts'
import { describeDelivery } from '../../../runtime/contract/delivery.ts'
import { useAction } from './action.tsx'
import { type Agent, isRoots } from './agent-tree.ts'
import { AgentLink, type LinkProps } from './blocks.tsx'
import { call } from './client.ts'
import { type Draft, draftFor, emptyDraft, saveDraft } from './drafts.ts'
import { newId } from './new-id.ts'

type Options = Pick<Draft, 'steer' | 'interrupt'>

/** How a message would be delivered now. The receipt says how it was. */
function forecast(agent: Agent, { steer, interrupt }: Options): string {
  if (agent.waitingFor === 'answer') return 'It gets this as the answer to its question.'
  if (agent.status !== 'running') return 'Starts its next turn, after any parked messages.'
  if (interrupt) return `Stops the current turn, and runs ${steer ? 'before' : 'after'} any waiting messages.`
  if (steer) return 'Joins the current turn, or runs next if its provider cannot steer.'
  return 'Runs after the current turn and any waiting messages.'
}

function describeReceipt({ delivery, notes }: Receipt): string {
  return ['Sent.', delivery && describeDelivery(delivery), ...notes].filter(Boolean).join(' ')
}

function MessageForm({ agent }: { agent: Agent }): VNode {
  const box = useRef<HTMLTextAreaElement>(null)
  const [draft, setDraft] = useState(() => draftFor(agent.id))
  const [receipt, setReceipt] = useState<Receipt>()
  const action = useAction()
  const isQuestion = agent.waitingFor === 'answer'
  const hasOptions = agent.status === 'running' && !isQuestion
  const options = { steer: hasOptions && draft.steer, interrupt: hasOptions && draft.interrupt }
  const isBlank = draft.message.trim() === ''
  useEffect(() => {
    if (isQuestion || !agent.live) setReceipt(undefined)
  }, [isQuestion, agent.live])

  function change(next: Draft): void {
    saveDraft(agent.id, next)
    setDraft(next)
    setReceipt(undefined)
    action.clear()
  }
  function send(event: Event): void {
    event.preventDefault()
    box.current?.focus()
    if (isBlank) return
    const { message, callId } = draft
    action.run(async () => {
      // An older runtime refuses an option that it does not know, even one that is off.
      const steer = options.steer || undefined
      const sent = await call('send', { agentId: agent.id, message, callId, interrupt: options.interrupt, steer })
      // What was typed while the reply was on its way stays.
      const typed = draftFor(agent.id).message
      if (typed.startsWith(message)) change({ ...emptyDraft(), message: typed.slice(message.length) })
      setReceipt(sent)
    })
  }
  const tickBox = (option: keyof Options, name: string): VNode => (
    <label>
      <input type="checkbox" checked={draft[option]} onChange={() => change({ ...draft, [option]: !draft[option] })} />{' '}
      {name}
    </label>
  )

  return (
    <form
      class="composer"
      onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && send(event)}
    >
      {action.problem}
      <textarea
        id="message"
        ref={box}
        aria-label="Message"
        rows={2}
        placeholder={isQuestion ? 'Answer its question' : hasOptions ? 'Message this agent' : 'Continue this agent'}
        value={draft.message}
        onInput={({ currentTarget }) => change({ ...draft, message: currentTarget.value, callId: newId() })}
      />
      <div class="actions">
        <span class="muted" role="status">
          {receipt ? describeReceipt(receipt) : forecast(agent, options)}
        </span>
        {hasOptions && tickBox('steer', 'Steer')}
        {hasOptions && tickBox('interrupt', 'Interrupt first')}
        {/* A host's sandbox may forbid submitting a form. */}
        <button type="button" onClick={send} class="primary" title="Ctrl+Enter" aria-disabled={action.busy || isBlank}>
          Send
        </button>
      </div>
    </form>
  )
}

export function Composer({ agent, ...links }: LinkProps & { agent: Agent }): VNode | null {
  if (agent.status === undefined || agent.steps) return null
  if (agent.status === 'done' || agent.activity?.mode === 'one-shot')
    return <p class="composer muted">This agent is one-shot, so it takes no messages.</p>
  if (!agent.parent || isRoots(agent)) return <MessageForm agent={agent} />
  if (agent.parent.steps && !agent.parent.parent)
    return (
      <p class="composer muted">
        It takes messages once its workflow, <AgentLink id={agent.parent.id} {...links} />, has ended.
      </p>
    )
  return (
    <p class="composer muted">
      Only its parent, <AgentLink id={agent.parent.id} {...links} />, can{' '}
      {agent.waitingFor === 'answer' ? 'answer' : 'send to'} this agent.
    </p>
  )
}
