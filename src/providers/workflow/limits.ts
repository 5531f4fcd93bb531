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
  /** Calls that each follow from the last, with no child's work among them. */
  idleCalls: 1000,
  /** Levels of `workflow()`. */
  nesting: 4,
}
export type Limits = typeof LIMITS

export const megabytes = (bytes: number): string => `${Math.round((bytes / MB) * 10) / 10} MB`
