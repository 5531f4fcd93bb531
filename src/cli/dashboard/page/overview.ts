// Follows the workspace's agents, and notices when what the page shows has gone out of date.

import { useEffect, useRef, useState } from 'preact/hooks'
import type { Overview } from '../routes.ts'
import { announceRecovery } from './action.tsx'
import { call, usePoll } from './client.ts'
import { formatTime } from './format.ts'
import { stepsSince, withKnownSteps } from './known-agents.ts'

const PATIENCE_MS = 2000
const PING_MS = 1500

/** A suspended process keeps its connections open, so only a clock can tell. */
async function describeSilence(since: number): Promise<string> {
  const silent = `has not answered since ${formatTime(since)}, so this page is out of date`
  return call('ping', {}, AbortSignal.timeout(PING_MS)).then(
    () => `The runtime ${silent}. It may be busy or suspended; runtime.log in the data directory has its process id.`,
    () => `"subagent-mcp ui" ${silent}. If it was suspended with Ctrl-Z, run "fg" in its terminal.`,
  )
}

/** `trouble` says why `overview` is not current. */
export function useOverview(): { overview?: Overview & { at: number }; trouble?: string; hasRuntime: boolean } {
  const [overview, setOverview] = useState<Overview & { at: number }>()
  const [hasRuntime, setHasRuntime] = useState(true)
  const [silence, setSilence] = useState<string>()
  const known = useRef<Overview | undefined>(undefined)
  async function step(): Promise<boolean> {
    const since = Date.now()
    let isAnswered = false
    const watchdog = setInterval(
      () => void describeSilence(since).then((why) => isAnswered || setSilence(why)),
      PATIENCE_MS,
    )
    try {
      // A hidden tab keeps its title current, but must not undo "runtime stop".
      const reply = await call('overview', { ifRunning: document.hidden, stepsSince: stepsSince(known.current) })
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
  return { overview, trouble, hasRuntime }
}
