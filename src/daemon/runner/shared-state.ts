// What a runner's two threads share.

import { join, sep } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { MessagePort } from 'node:worker_threads'
import type { Fault } from '../../runtime/contract/runner.ts'
import type { RunnerHello } from '../wire.ts'

export const BEAT_MS = 250

/** The runtime's first line to a runner. */
export const ACCEPTED = 'accepted'
/** A runner's sign of life, which its second thread sends whatever the first is doing. */
export const ALIVE = 'alive'
export const ALIVE_MS = 2000
/** A line with this before it is a `Fault` as JSON, and the runner's last. */
export const FAULT = '!'

/** Our own files lose their folder, which may lie below that of a plugin and so get that one blamed. */
export function faultLine({ what, stack }: Fault, buildFolder: string): string {
  return `${FAULT}${JSON.stringify({ what, stack: stack.replaceAll(pathToFileURL(join(buildFolder, sep)).href, '') })}`
}

export interface ThreadData {
  dataDir: string
  hello: RunnerHello
  port: MessagePort
  counters: Int32Array
}

/** The places in `counters`. */
export const Counter = {
  /** Lines that the thread has passed on. */
  lines: 0,
  /** Rises while the main thread's event loop turns, once it has plugins. */
  beats: 1,
  /** 1 while the main thread waits for the runtime, which is no fault of a plugin. */
  isWaiting: 2,
} as const
