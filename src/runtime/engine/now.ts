// What a live agent is doing at this moment, from its activation.

import { withoutSecrets } from '../contract/diagnostic.ts'
import type { Usage } from '../contract/notice.ts'
import { describeWait, type Now, type Wait } from '../contract/now.ts'
import type { RunProgress } from '../contract/run-progress.ts'
import { openRequests } from '../session/access.ts'
import { progressOf } from '../session/run-progress.ts'
import { hasWork } from '../session/session.ts'
import { STATUS_CHARS, type Working } from '../session/status.ts'
import { sumOfUsage } from '../session/usage.ts'
import type { Activation } from './activation.ts'

/** A wait that the activation's state shows, whatever its turn last said. */
function standingWait(activation: Activation): Wait | undefined {
  const { fault, hasContext, status, waitingFor } = activation
  if (fault) return { for: 'disk', cause: fault.detail }
  if (!hasContext) return { for: 'server' }
  if (waitingFor !== undefined && waitingFor !== 'model') return { for: waitingFor }
  return status === 'idle' ? { for: 'children' } : undefined
}

export function progressNow({ agent, children }: Activation): RunProgress | undefined {
  const { run, live } = agent.session
  return run && progressOf(run, live ? new Set([...children].map((child) => child.agent.id)) : undefined)
}

function heldSteps({ children }: Activation): Now['held_steps'] {
  const counts = new Map<Wait['for'], number>()
  for (const { waitingFor } of children) if (waitingFor) counts.set(waitingFor, (counts.get(waitingFor) ?? 0) + 1)
  return [...counts]
}

export function nowOf(activation: Activation, textChars?: number): Now {
  const [turn, finishing] = activation.hasContext
    ? activation.work.map((each) => each?.now(activation.context, textChars))
    : []
  // A worktree is set up within a turn, so that is the inner wait.
  const wait = standingWait(activation) ?? finishing?.wait ?? turn?.wait
  const workflow = progressNow(activation)
  // Its progress says more than that it waits for its steps.
  if (workflow)
    return { calls: [], workflow, held_steps: heldSteps(activation), ...(wait && wait.for !== 'children' && { wait }) }
  return { calls: [], ...turn, ...(wait && { wait }) }
}

/** In a few words of ours. It touches no text, so a thousand agents can be counted by it. */
export function doingOf(activation: Activation): string {
  const [turn, finishing] = activation.work
  const { session } = activation.agent
  const wait = standingWait(activation) ?? finishing.wait ?? turn?.wait
  if (session.turn?.stopped !== undefined) return 'stopping'
  if (session.run && turn && (wait?.for ?? 'children') === 'children') return 'running its script'
  if (wait) return describeWait({ for: wait.for }, 0)
  if (!turn) return hasWork(session) ? 'starting' : 'finishing'
  if (turn.hasCalls) return 'running a tool'
  return turn.hasText ? 'writing' : 'thinking'
}

/** A tally has the usage of the children that have settled, and not yet that of the live ones. */
function usageSoFar(activation: Activation): Usage | undefined {
  return [...activation.children]
    .flatMap((child) => usageSoFar(child) ?? [])
    .reduce(sumOfUsage, activation.agent.session.tally.usage)
}

export function workingOf(activation: Activation): Working {
  const { session } = activation.agent
  const { question } = activation
  const clean = (text: string): string => (activation.hasContext ? withoutSecrets(text, activation.context) : text)
  return {
    doing: doingOf(activation),
    now: nowOf(activation, STATUS_CHARS),
    question: question && clean(question.output),
    requests: openRequests(session).map((request) => ({ ...request, reason: clean(request.reason) })),
    began: session.began,
    usage: usageSoFar(activation),
  }
}
