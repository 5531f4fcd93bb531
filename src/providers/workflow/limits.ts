import type { Broke } from './sandbox/machine.ts'

const MB = 2 ** 20

export const MAX_SCRIPT_BYTES = 512 * 1024

export const LIMITS = {
  /** Of processor time, between one result and the next wait. */
  cpuSeconds: 5,
  memoryBytes: 64 * MB,
  /** As JSON: the script's value, one call, and all the calls that have no result yet. */
  valueChars: 4 * MB,
  callChars: 10 * MB,
  openChars: 128 * MB,
  lineChars: 2000,
  titleChars: 100,
  /** For all that `log` and `phase` say. A line costs 100 more than its length. */
  logChars: 4 * MB,
  /** Throws that became null. Each must be counted, so more of them end the script. */
  caught: 20_000,
  /** Calls with bad arguments that each follow from the last. The runtime never sees those. */
  mistakes: 1000,
  /** Levels of `workflow()`. */
  nesting: 4,
}
export type Limits = typeof LIMITS

export function whyEnded({ limit, stack = '' }: Broke, { cpuSeconds, memoryBytes, openChars }: Limits): string {
  const [, name, line] = /[( ]script(?: (".*"))?:(\d+):\d+\)?$/m.exec(stack) ?? []
  // QuickJS keeps the lines of only some instructions.
  const where = line === undefined ? '' : `, at or after line ${line}${name === undefined ? '' : ` of ${name}`}`
  const causes = {
    cpu: `ran for ${cpuSeconds} s of CPU time without waiting for a call${where}. Look for an endless loop, or a regular expression that backtracks`,
    memory: `needed more than ${memoryBytes / MB} MB of memory${where}. Look for an endless loop, or keep less: ask agents for shorter answers`,
    room: `has over ${openChars / MB} MB of calls open at once${where}. Name files instead of quoting them, or await the calls in batches`,
    stack: 'ran out of stack. Its recursion is endless or too deep: use a loop',
  }
  return `The script ${causes[limit]}.`
}
