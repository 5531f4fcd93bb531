import type { Activation } from './activation.ts'

const QUIET_MS = 600_000

/**
 * Work can be quiet for hours, as in the queue for a slot, and after a crash its age is told by its log. So this logs an
 * event that changes nothing, and that every release knows.
 */
export function logSignOfLife({ agent, hasContext, status, waitingFor }: Activation): void {
  const { live, updatedAt } = agent.session
  const isAtWork = live && hasContext && status === 'running' && (waitingFor === undefined || waitingFor === 'model')
  try {
    if (isAtWork && Date.now() - updatedAt > QUIET_MS) agent.append({ type: 'read', notices: [] })
  } catch {
    // The agent's own next write meets the same fault, and reports it.
  }
}
