// Finds the turn that kills its process, and holds nothing against those that merely ran beside it. Turns that were cut
// off together twice go on in runners apart from the rest, in ever smaller groups, until the guilty one is alone.

import { hash } from 'node:crypto'
import { setImmediate } from 'node:timers/promises'
import type { EventOf } from '../contract/events.ts'
import type { RunnerLost } from '../contract/runner.ts'
import { isAtWork } from '../session/session.ts'
import type { Session } from '../session/state.ts'

const MAX_ALONE = 3
const SHARED_UNTIL_APART = 2
/** Into how many groups a workspace's suspects are split after each further crash. Then each gets a runner. */
const SPLITS = [1, 4, 16]
/** Only where no runner can be started does a turn get this far. */
const MAX_SHARED = 10

/** The runner that the open turn must have, apart from its host's other work. */
export function groupOf({ header: { id, workspace }, turn }: Session): string | undefined {
  const level = (turn?.cutOffs.shared ?? 0) - SHARED_UNTIL_APART
  if (level < 0) return undefined
  const groups = SPLITS[level]
  return groups ? `${hash('sha256', id, 'buffer').readUInt8() % groups}/${groups} ${workspace}` : id
}

/** For one of `suspects` turns that were at work in a process. With none, the cause lies elsewhere. */
export function cutOffAmong(suspects: number): EventOf<'cut-off'> {
  return { type: 'cut-off', ...(suspects !== 1 && { blame: suspects === 0 ? 'none' : 'shared' }) }
}

export async function cutOffByRunner(lost: RunnerLost, session: Session): Promise<EventOf<'cut-off'>> {
  if (isAtWork(session)) lost.turns += 1
  // By then each of that runner's turns has counted itself.
  await setImmediate()
  return cutOffAmong(lost.isExplained ? 0 : lost.turns)
}

/** Why the open turn is not run again. */
export function whyGiveUp({ turn }: Session): string | undefined {
  const { alone = 0, shared = 0 } = turn?.cutOffs ?? {}
  if (alone < MAX_ALONE && shared < MAX_SHARED) return undefined
  return `The runtime stopped ${alone + shared} times during this turn before it got through a step, so the turn may be the cause; see runtime.log in the data directory. Send a message to go on.`
}
