import { readdirSync, readFileSync } from 'node:fs'
import { descendantsOf } from '../test/support/processes.ts'

/** One line of the table: `value` is held to `most`, as a ratio where there is something `against`. */
export interface Figure {
  name: string
  unit: string
  value: number[]
  against?: number[]
  most?: number
  /** In place of `most`, for a goal that is no ratio. */
  limit?: number
}

export async function timed(act: () => Promise<unknown>): Promise<number> {
  const began = performance.now()
  await act()
  return performance.now() - began
}

/** Samples of each, taken in turns so that a busy moment of the machine falls on all of them. */
export async function inTurns(rounds: number, ...takers: (() => Promise<number>)[]): Promise<number[][]> {
  const samples = takers.map((): number[] => [])
  for (let round = 0; round < rounds; round++) {
    for (const [index, take] of takers.entries()) samples[index].push(await take())
  }
  return samples
}

/** Proportional set size in MB of these processes and their descendants: a shared page counts once. */
export function memoryOf(...roots: number[]): number {
  const pids = roots.flatMap((root) => [root, ...descendantsOf(root).map(({ pid }) => pid)])
  const kilobytes = (pid: number) =>
    Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1])
  return pids.reduce((sum, pid) => sum + kilobytes(pid) / 1024, 0)
}

export const openFilesOf = (pid: number) => readdirSync(`/proc/${pid}/fd`).length

function quantile(samples: number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b)
  const at = (sorted.length - 1) * share
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1)
}

const round = (value: number) => String(Number(value.toPrecision(3)))

function summary(samples: number[], unit: string): string {
  const spread = samples.length > 1 ? ` (${round(quantile(samples, 0.25))} to ${round(quantile(samples, 0.75))})` : ''
  return `${round(quantile(samples, 0.5))}${unit && ` ${unit}`}${spread}`
}

export const HEADING = '| Measure | Median (quartiles) | Against | Ratio | Goal | |\n|---|---|---|---|---|---|'

export function rowOf({ name, unit, value, against, most, limit }: Figure): string {
  const median = quantile(value, 0.5)
  const ratio = median / (against ? quantile(against, 0.5) : 1)
  const versus = against ? [summary(against, unit), Number.isFinite(ratio) ? ratio.toFixed(2) : ''] : ['', '']
  const [held, bound, per] = limit === undefined ? [ratio, most, against ? 'x' : unit] : [median, limit, unit]
  const goal = bound === undefined ? ['', ''] : [`≤ ${bound} ${per}`, held <= bound ? 'met' : '**missed**']
  return `| ${[name, summary(value, unit), ...versus, ...goal].join(' | ')} |`
}
