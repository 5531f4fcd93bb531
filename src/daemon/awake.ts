// Time as this process has lived it. A laptop's sleep, or a pause of this process, is no reason to give up on another.

const TICK_MS = 250

/** Calls back with the milliseconds since the last tick, less any in which this process stood still. Returns its end. */
export function onAwakeTicks(tick: (ms: number) => void, everyMs = TICK_MS): () => void {
  let last = performance.now()
  const timer = setInterval(() => {
    const now = performance.now()
    const ms = Math.min(Math.max(0, now - last), 2 * everyMs)
    last = now
    tick(ms)
  }, everyMs)
  return () => clearInterval(timer)
}

/** The outcome of `work`, or undefined after `limitMs` of waking time. */
export function withinAwake<Value>(limitMs: number, work: Promise<Value>): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    let spent = 0
    const stop = onAwakeTicks((ms) => {
      spent += ms
      if (spent < limitMs) return
      stop()
      resolve(undefined)
    })
    work.then(resolve, reject).finally(stop)
  })
}
