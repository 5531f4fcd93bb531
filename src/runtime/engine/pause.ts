// Brings live work to a point where another runtime can go on with it.

import { setTimeout } from 'node:timers/promises'
import type { Activation } from './activation.ts'
import type { LiveAgents } from './live-agents.ts'
import type { Slots } from './slots.ts'
import type { Stage } from './turn.ts'

const LOOK_MS = 10
/** A runner that does not answer in this time may have jobs. */
const ANSWER_MS = 2000

export interface Patience {
  /** How long a tool call may keep the other turns standing. */
  callMs: number
  /** The same for model requests. One that takes longer is sent again by the next runtime. */
  requestMs: number
}

const PATIENCE: Patience = { callMs: 5000, requestMs: 30_000 }

function stageOf(activation: Activation): Stage {
  const { turnStage, agent, work, hasContext, status } = activation
  // What the disk has refused is only in this runtime's memory.
  if (agent.heldUp) return 'unmovable'
  if (turnStage) return turnStage
  const { landing } = agent.session
  const finishing = work[1].wait?.for
  if (finishing !== undefined) return finishing === 'slot' && !landing ? 'resting' : 'unmovable'
  return status === 'idle' || (!hasContext && !landing?.started) ? 'resting' : 'acting'
}

/** Whether a stop now would leave something with an unknown outcome. */
function hasCallInFlight(activation: Activation): boolean {
  const { turnStage, agent, work } = activation
  if (turnStage === 'unmovable') return !!work[0]?.hasCalls && !work[0].wait
  return turnStage === 'acting' || agent.session.landing?.started !== undefined
}

export async function letCallsEnd(live: LiveAgents, ms: number): Promise<void> {
  const giveUp = performance.now() + ms
  while (live.all().some(hasCallInFlight) && performance.now() < giveUp) await setTimeout(LOOK_MS)
}

/**
 * Holds every turn at its step's end, and then runs `prepare`. If all still stands once that has succeeded, it returns
 * what ends the hold, and the caller must suspend before it waits for anything. Otherwise the work goes on.
 */
export async function pauseAtStepEnds(
  { live, slots, isLeaving }: { live: LiveAgents; slots: Slots; isLeaving: () => boolean },
  prepare: () => Promise<boolean>,
  { callMs, requestMs }: Patience = PATIENCE,
): Promise<(() => void) | undefined> {
  const giveUp = performance.now() + requestMs
  const blocks = (each: Activation): boolean => {
    const stage = stageOf(each)
    return stage === 'unmovable' || (stage === 'acting' && Date.now() - each.agent.session.updatedAt > callMs)
  }
  const isBlocked = (): boolean => isLeaving() || live.all().some(blocks)
  // A background command would end with this runtime.
  const hasJobs = (): Promise<boolean> =>
    Promise.race([
      Promise.all(live.all().map((each) => each.hasJobs())).then((answers) => answers.includes(true)),
      setTimeout(ANSWER_MS, true, { ref: false }),
    ])
  const comesToRest = async (): Promise<boolean> => {
    for (;;) {
      if ((await hasJobs()) || isBlocked()) return false
      const stages = new Set(live.all().map(stageOf))
      const now = performance.now()
      if (!stages.has('acting') && (!stages.has('asking') || now > giveUp)) return true
      if (now > giveUp + callMs) return false
      await setTimeout(LOOK_MS)
    }
  }

  if (isBlocked() || (await hasJobs())) return undefined
  const resume = slots.pause()
  if ((await comesToRest()) && (await prepare()) && (await comesToRest())) return resume
  resume()
  return undefined
}
