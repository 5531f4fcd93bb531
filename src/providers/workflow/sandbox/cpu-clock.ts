import type { Worker } from 'node:worker_threads'

const TICK_MS = 100

/** How many threads are being timed. */
let timed = 0

const millisecondsOf = ({ user, system }: NodeJS.CpuUsage): number => (user + system) / 1000

/**
 * Tells `onTick` how much processor time a thread has used since this call, so that a busy or sleeping machine costs a
 * script nothing. Node measures a thread from 22.19 on. Before that it is charged its share of the process's time, and
 * never more than has passed. Returns what stops it.
 */
export function timeThread(
  thread: Worker & { cpuUsage?: () => Promise<NodeJS.CpuUsage> },
  onTick: (usedMs: number) => void,
): () => void {
  let last = { wall: performance.now(), cpu: millisecondsOf(process.cpuUsage()) }
  let share = 0
  let first: number | undefined
  let isOn = true

  async function tick(): Promise<void> {
    const now = { wall: performance.now(), cpu: millisecondsOf(process.cpuUsage()) }
    share += Math.min(now.wall - last.wall, (now.cpu - last.cpu) / timed)
    last = now
    const own = await thread.cpuUsage?.().then(millisecondsOf, () => undefined)
    first ??= own
    if (isOn) onTick(own === undefined || first === undefined ? share : own - first)
  }

  timed++
  const timer = setInterval(() => void tick(), TICK_MS)
  return () => {
    timed--
    isOn = false
    clearInterval(timer)
  }
}
