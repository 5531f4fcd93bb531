// Counts a run's steps for whoever watches it.

import { type PhaseProgress, type RunProgress, STEP_STATES, type StepCounts } from '../contract/run-progress.ts'
import { shortLine } from '../util/text.ts'
import type { Run } from './run.ts'

/** It is sent several times a second, and a script may enter a phase for each item. */
const MOST_PHASES = 40
const TITLE_CHARS = 100
const LINE_CHARS = 300

/** `live` has the agents that are at work. Leave it out for a run that has ended. */
export function progressOf(run: Run, live?: { has(id: string): boolean }): RunProgress {
  const running = new Map<string, number>()
  for (const [id, { phase = '', settlement }] of live ? run.awaited : [])
    if (settlement || live?.has(id)) running.set(phase, (running.get(phase) ?? 0) + 1)
  const all = [...run.phases].map(([title, { asked, done, reused, failed }]): PhaseProgress => {
    const open = asked - done - reused - failed
    const atWork = running.get(title) ?? 0
    return {
      title,
      done,
      reused,
      failed,
      running: atWork,
      queued: live ? open - atWork : 0,
      unfinished: live ? 0 : open,
    }
  })
  const sums = STEP_STATES.map((state) => [state, all.reduce((sum, phase) => sum + phase[state], 0)])
  const weightOf = (phase: PhaseProgress): number =>
    phase.running > 0 || phase.title === run.phase ? 2 : Math.min(1, phase.failed)
  const kept = new Set(all.toSorted((a, b) => weightOf(a) - weightOf(b)).slice(-MOST_PHASES))
  return {
    steps: Object.fromEntries(sums) as StepCounts,
    phases: all
      .filter((phase) => kept.has(phase))
      .map((phase) => ({ ...phase, title: shortLine(phase.title, TITLE_CHARS) })),
    ...(all.length > kept.size && { more_phases: all.length - kept.size }),
    ...(run.phase !== undefined && { phase: shortLine(run.phase, TITLE_CHARS) }),
    ...(run.lastLine !== undefined && { last_line: shortLine(run.lastLine, LINE_CHARS) }),
  }
}
