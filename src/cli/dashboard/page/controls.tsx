import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Agent } from './agent-tree.ts'
import { AgentLink, type LinkProps } from './blocks.tsx'
import { asRequestError, call, refresh } from './client.ts'

/** What was typed for each agent. A draft keeps its `callId`, so resending it after a lost reply delivers it once. */
const drafts = new Map<string, { message: string; callId: string }>()

function useAction(): { busy: boolean; problem: VNode | false; runAction: (action: () => Promise<unknown>) => void } {
  const [busy, setBusy] = useState(false)
  const [problem, setProblem] = useState('')
  return {
    busy,
    problem: problem !== '' && (
      <p class="problem" role="alert">
        {problem}
      </p>
    ),
    runAction(action) {
      setBusy(true)
      setProblem('')
      void action()
        .then(refresh, (error: unknown) => setProblem(asRequestError(error).message))
        .finally(() => setBusy(false))
    },
  }
}

export function Stop({ agent }: { agent: Agent }): VNode {
  const { problem, runAction } = useAction()
  const stop = (tree: boolean): void =>
    runAction(async () => {
      await call('interrupt', { agentId: agent.id, tree })
      // The button is about to disappear, so move the focus first.
      document.getElementById('tree')?.focus()
    })
  return (
    <div class="stop">
      {problem}
      <button type="button" onClick={() => stop(false)}>
        Stop
      </button>
      {agent.children.some(({ live }) => live) && (
        <button type="button" title="Stop its descendants too" onClick={() => stop(true)}>
          Stop tree
        </button>
      )}
    </div>
  )
}

export function MessageForm({ agent, ...links }: LinkProps & { agent: Agent }): VNode | null {
  const [message, setMessage] = useState(drafts.get(agent.id)?.message ?? '')
  const [interrupt, setInterrupt] = useState(false)
  const { busy, problem, runAction } = useAction()
  if (agent.status === undefined) return null
  if (agent.status === 'done') return <p class="composer muted">This agent was one-shot, so it takes no messages.</p>
  if (agent.parent) {
    return (
      <p class="composer muted">
        Only its parent, <AgentLink id={agent.parent.id} {...links} />, can send to this agent.
      </p>
    )
  }

  function write(text: string): void {
    drafts.set(agent.id, { message: text, callId: crypto.randomUUID() })
    setMessage(text)
  }
  function send(event: Event): void {
    event.preventDefault()
    const draft = drafts.get(agent.id)
    if (busy || !draft?.message.trim()) return
    runAction(async () => {
      await call('send', { ...draft, agentId: agent.id, interrupt: interrupt && agent.live })
      if (drafts.get(agent.id) === draft) write('')
      setInterrupt(false)
    })
  }

  return (
    <form class="composer" onSubmit={send}>
      {problem}
      <textarea
        id="message"
        aria-label="Message"
        rows={2}
        placeholder={agent.status === 'running' ? 'Queue a message for its next turn' : 'Continue this agent'}
        value={message}
        onInput={({ currentTarget }) => write(currentTarget.value)}
        onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && send(event)}
      />
      <div class="actions">
        <span class="muted">Its answer comes to this page, not to the host.</span>
        {agent.status === 'running' && (
          <label>
            <input type="checkbox" checked={interrupt} onChange={() => setInterrupt(!interrupt)} /> Interrupt first
          </label>
        )}
        <button type="submit" class="primary" title="Ctrl+Enter" disabled={busy || message.trim() === ''}>
          Send
        </button>
      </div>
    </form>
  )
}
