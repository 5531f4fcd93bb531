// The date, the system and the state of git. They change, and a cached prompt must not, so they are logged once as
// the driver's state, which a fork inherits, and repeated from there.

import { arch, release, type } from 'node:os'
import * as z from 'zod'
import type { Entry, Input } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { dayOf } from '../../runtime/util/day.ts'
import { untilAborted } from '../../runtime/util/in-time.ts'
import type { Project } from '../project.ts'
import { gitState, readGitState } from './git-state.ts'

const situation = z.object({
  cwd: z.string(),
  date: z.string(),
  system: z.string(),
  git: gitState.optional(),
  /** The later days, each with the number of turns that came before it. */
  days: z.array(z.object({ date: z.string(), after: z.int() })),
})
export type Situation = z.infer<typeof situation>

/** What the log has, unless that is of a fork's source, which worked elsewhere. */
export function loggedSituation({ state, descriptor }: Launch): Situation | undefined {
  const logged = situation.safeParse(state).data
  return logged?.cwd === descriptor.cwd ? logged : undefined
}

/** Logs and returns the situation for this turn, if that is not the `known` one. */
export async function situationFor(
  turn: Turn,
  launch: Launch,
  project: Project,
  known: Situation | undefined,
): Promise<Situation> {
  const date = dayOf(new Date())
  // The input of a turn that resumes after a crash has been sent as it is.
  if (known && (turn.input === undefined || date === (known.days.at(-1) ?? known).date)) return known
  const state: Situation = known
    ? { ...known, days: [...known.days, { date, after: launch.history().filter(beginsTurn).length - 1 }] }
    : {
        cwd: launch.descriptor.cwd,
        date,
        system: `${type() === 'Darwin' ? 'macOS, Darwin' : type()} ${release()}, ${arch()}`,
        git: await untilAborted(readGitState(project, launch.context), turn.signal),
        days: [],
      }
  turn.record({ type: 'state', state })
  return state
}

/** Puts the date before every input of a later day. Compaction keeps the current input, so the date outlasts it. */
export function withDates(entries: readonly Entry[], { days }: Situation): Entry[] {
  let before = -1
  return entries.map((entry) => {
    if (!beginsTurn(entry)) return entry
    before++
    const day = days.findLast(({ after }) => after <= before)
    if (!day) return entry
    const line = `[Today is ${day.date}.]\n\n`
    return { ...entry, text: line + entry.text, prefaceChars: line.length + (entry.prefaceChars ?? 0) }
  })
}

function beginsTurn(entry: Entry): entry is Input {
  return entry.type === 'input' && !entry.isMidTurn
}
