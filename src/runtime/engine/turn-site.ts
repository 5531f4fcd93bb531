import type { Context } from '../contract/settings.ts'
import type { Agent } from '../store/agent.ts'
import type { Runners } from './runners.ts'
import { newsFor, type Topics } from './topics.ts'

/** What the parts of a running turn share. */
export interface TurnSite {
  agent: Agent
  context: Context
  topics: Topics
  runners: Runners
  turn: { signal: AbortSignal; whileWaiting<Result>(waiting: Promise<Result>): Promise<Result>; sync(): Promise<void> }
  /** Aborts when the turn has ended. A program can exit with no stop, while one of its calls waits. */
  ending: AbortSignal
}

/** Holds a turn, with no slot and its clocks stopped, until its log says `isOver`. Rejects if it or the call is stopped. */
export async function holdTurn(
  { agent, topics, turn, ending }: TurnSite,
  isOver: () => boolean,
  signal: AbortSignal | undefined,
): Promise<void> {
  const either = AbortSignal.any([turn.signal, ending, signal ?? turn.signal])
  await turn.whileWaiting(topics.until([newsFor(agent.id)], isOver, { signal: either }))
  // What ended the wait is acted on only once it is on disk.
  await turn.sync()
}
