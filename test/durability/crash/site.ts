import { setTimeout } from 'node:timers/promises'

export const STALL_MS = 120_000

/** One round's machine. */
export interface Site {
  seed: string
  root: string
  workspace: string
  dataDir: string
  /** The server's. */
  env: Record<string, string>
}

export type Until = (what: string, isDone: () => boolean | Promise<boolean>, everyMs?: number) => Promise<void>

export const until: Until = async (what, isDone, everyMs = 1) => {
  const giveUp = performance.now() + STALL_MS
  while (!(await isDone())) {
    if (performance.now() > giveUp) throw new Error(`Stalled while waiting for ${what}`)
    await setTimeout(everyMs)
  }
}
