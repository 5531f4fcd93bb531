// Notices, from a runner's second thread, that a plugin blocks the main one.

import { once } from 'node:events'
import type { Debugger } from 'node:inspector'
import { setInterval, setTimeout } from 'node:timers/promises'
import type { Fault } from '../../runtime/contract/runner.ts'
import { BEAT_MS, Counter } from './shared-state.ts'

const MAX_BLOCK_MS = 10_000
const PAUSE_MS = 1000

/** The files on the main thread's stack. None if it is in a system call, where the debugger cannot stop it. */
async function mainStack(): Promise<string> {
  const { Session } = await import('node:inspector')
  const session = new Session()
  session.connectToMainThread()
  const files = new Map<string, string>()
  session.on('Debugger.scriptParsed', ({ params }) => files.set(params.scriptId, params.url))
  const paused = once(session, 'Debugger.paused') as Promise<[{ params: Debugger.PausedEventDataType }]>
  session.post('Debugger.enable')
  session.post('Debugger.pause')
  const [event] = await Promise.race([paused, setTimeout(PAUSE_MS, [])])
  return event?.params.callFrames.map(({ location }) => files.get(location.scriptId)).join('\n') ?? ''
}

/** It counts its own ticks and reads no clock, so that a pause of the whole process, or sleep, is no block. */
export async function whenBlocked(counters: Int32Array): Promise<Fault> {
  let [last, missed] = [0, 0]
  for await (const _ of setInterval(BEAT_MS)) {
    const beats = Atomics.load(counters, Counter.beats)
    const isBlocked = beats > 0 && beats === last && Atomics.load(counters, Counter.isWaiting) === 0
    missed = isBlocked ? missed + 1 : 0
    last = beats
    if (missed * BEAT_MS >= MAX_BLOCK_MS) break
  }
  return { what: `blocked all other work for ${MAX_BLOCK_MS / 1000} s`, stack: await mainStack().catch(() => '') }
}
