// Follows the workspace's agents, and notices when what the page shows has gone out of date.

import { useEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Overview } from '../routes.ts'
import { announceRecovery } from './action.tsx'
import { type Agent, type AgentTree, buildAgentTree } from './agent-tree.ts'
import { call, transport, usePoll } from './client.ts'
import { formatTime } from './format.ts'
import { stepsSince, withKnownSteps } from './known-agents.ts'

/** Of the transport's patience. */
const PING_SHARE = 0.75

/** A suspended process keeps its connections open, so only a clock can tell. */
async function describeSilence(since: number): Promise<string> {
  const silent = `has not answered since ${formatTime(since)}, so this page is out of date`
  return call('ping', {}, AbortSignal.timeout(transport.patienceMs * PING_SHARE)).then(
    () => `The runtime ${silent}. It may be busy or suspended; runtime.log in the data directory has its process id.`,
    () => transport.whenSilent(silent),
  )
}

export interface Followed {
  overview?: Overview & { at: number }
  /** Why `overview` is not current. */
  trouble?: string
  hasRuntime: boolean
  agentTree: AgentTree
  agents: Agent[]
}

export function useOverview(): Followed {
  const [overview, setOverview] = useState<Overview & { at: number }>()
  const [hasRuntime, setHasRuntime] = useState(true)
  const [silence, setSilence] = useState<string>()
  const known = useRef<Overview | undefined>(undefined)
  async function step(): Promise<boolean> {
    const since = Date.now()
    let isAnswered = false
    const watchdog = setInterval(
      () => void describeSilence(since).then((why) => isAnswered || setSilence(why)),
      transport.patienceMs,
    )
    try {
      // A hidden tab keeps its title current, but must not undo "runtime stop".
      const reply = await call('overview', { ifRunning: transport.isHidden(), stepsSince: stepsSince(known.current) })
      setHasRuntime(reply !== null)
      if (!reply) return false
      const agents = withKnownSteps(known.current, reply)
      known.current = agents && { ...reply, agents }
      if (agents) setOverview({ ...reply, agents, at: Date.now() })
      return !agents
    } finally {
      isAnswered = true
      clearInterval(watchdog)
      setSilence(undefined)
    }
  }
  const failure = usePoll(step, 0, true)
  const trouble = failure?.message ?? silence
  const revision = overview?.settings.revision
  useEffect(() => {
    if (trouble === undefined) announceRecovery()
  }, [trouble])
  useEffect(() => {
    if (revision !== undefined) announceRecovery()
  }, [revision])
  const agentTree = useMemo(() => buildAgentTree(overview?.agents ?? []), [overview])
  return { overview, trouble, hasRuntime, agentTree, agents: [...agentTree.byId.values()] }
}
