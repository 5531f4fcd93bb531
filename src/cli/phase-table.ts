// A workflow's phases, as a terminal shows them while it runs.

import {
  currentPhases,
  describeSteps,
  type RunProgress,
  type StepCounts,
  totalOf,
} from '../runtime/contract/run-progress.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import type { Text } from './output.ts'

const BAR_CHARS = 16
const TITLE_CHARS = 24
const MOST_ROWS = 10

/** The bar comes first, since a title's width on screen is not known. */
function rowOf(title: string, counts: StepCounts, isCurrent: boolean): Text {
  const [good, total] = [counts.done + counts.reused, totalOf(counts)]
  const width = (count: number): number => (count * BAR_CHARS) / Math.max(1, total)
  const [done, failed] = [Math.floor(width(good)), Math.ceil(width(counts.failed))]
  return [
    ['green', '█'.repeat(done)],
    ['red', '▒'.repeat(failed)],
    ['dim', '·'.repeat(Math.max(0, BAR_CHARS - done - failed))],
    ' ',
    isCurrent ? ['bold', title] : title,
    total > 0 ? `  ${good + counts.failed}/${total}  ` : '',
    ['dim', total > 0 ? describeSteps(counts) : ''],
  ]
}

/** Of more phases than fit in `rows`, those from just before the first that is at work. */
export function phaseTable(progress: RunProgress, rows: number): Text[] {
  const { phases, steps, more_phases: more = 0 } = progress
  const current = currentPhases(progress)
  const room = Math.max(0, Math.min(MOST_ROWS, Math.floor(rows) - 1))
  const atWork = phases.findIndex((phase) => current.includes(phase))
  const first = Math.max(0, Math.min(atWork === -1 ? Infinity : atWork - 1, phases.length - room))
  const shown = phases.slice(first, first + room)
  const named = shown.map((phase) => ({ phase, title: ellipsize(oneLine(phase.title), TITLE_CHARS) || 'Steps' }))
  const count = phases.length + more
  const all = count > 1 ? `All ${count} phases` : ''
  const width = Math.max(all.length, ...named.map(({ title }) => title.length))
  const table = named.map(({ phase, title }) => rowOf(title.padEnd(width), phase, current.includes(phase)))
  return count > 1 ? [...table, rowOf(all.padEnd(width), steps, false)] : table
}
