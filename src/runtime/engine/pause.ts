// Brings live work to a point where another runtime can go on with it.

import { setTimeout } from 'node:timers/promises'
import type { Activation } from './activation.ts'
import type { LiveAgents } from './live-agents.ts'

const LOOK_MS = 10

/** Whether a stop now would leave something with an unknown outcome. */
function isActing({ agent, work: [turn], waitingFor }: Activation): boolean {
  return agent.session.landing?.started !== undefined || (!!turn?.hasCalls && !turn.wait && !waitingFor)
}

export async function letCallsEnd(live: LiveAgents, ms: number): Promise<void> {
  const giveUp = performance.now() + ms
  while (live.all().some(isActing) && performance.now() < giveUp) await setTimeout(LOOK_MS)
}
