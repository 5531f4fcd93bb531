// A runner's main thread, which reaches the runtime through a second one so that it can block for an answer.

import { dirname } from 'node:path'
import { MessageChannel, receiveMessageOnPort, Worker } from 'node:worker_threads'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Fault } from '../../runtime/contract/runner.ts'
import { MAX_FRAME_CHARS } from '../wire.ts'
import { Channel } from './channel.ts'
import { ACCEPTED, BEAT_MS, Counter, faultLine, type ThreadData } from './shared-state.ts'
import type { Callable } from './transfer.ts'

const LAST_WORDS_MS = 2000

interface Options extends Pick<ThreadData, 'dataDir' | 'hello'> {
  threadEntry: string
  serve: Callable
  onAccepted: () => void
}

/** Serves the runtime until that closes the connection, which ends this process. Returns what starts the watchdog. */
export function serveRuntime({ threadEntry, dataDir, hello, serve, onAccepted }: Options): () => void {
  const { port1: port, port2 } = new MessageChannel()
  const counters = new Int32Array(new SharedArrayBuffer(4 * Object.keys(Counter).length))
  const workerData: ThreadData = { dataDir, hello, port: port2, counters }
  new Worker(threadEntry, { workerData, transferList: [port2] }).on('error', (error) => {
    process.stderr.write(`${error.message}\n`, () => process.kill(process.pid, 'SIGKILL'))
  })

  function next(): string {
    Atomics.store(counters, Counter.isWaiting, 1)
    for (;;) {
      const seen = Atomics.load(counters, Counter.lines)
      const received = receiveMessageOnPort(port)
      if (received) {
        Atomics.store(counters, Counter.isWaiting, 0)
        return received.message as string
      }
      Atomics.wait(counters, Counter.lines, seen)
    }
  }
  const channel = new Channel({ serve, next, maxChars: MAX_FRAME_CHARS, send: (line) => port.postMessage(line) })
  port.on('message', (line: string) => (line === ACCEPTED ? onAccepted() : channel.receive(line)))

  /** Nothing more may run here, and the other thread needs a moment to send it. */
  function die(fault: Fault): void {
    port.postMessage(faultLine(fault, dirname(threadEntry)))
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LAST_WORDS_MS)
    process.kill(process.pid, 'SIGKILL')
  }
  process.on('uncaughtException', (error) =>
    die({ what: `threw an error that nothing caught (${messageOf(error)})`, stack: String(error?.stack) }),
  )
  process.on('exit', (code) => die({ what: `exited with code ${code}`, stack: String(new Error().stack) }))

  let beating: NodeJS.Timeout | undefined
  const beat = (): void => void Atomics.add(counters, Counter.beats, 1)
  return () => {
    beat()
    beating ??= setInterval(beat, BEAT_MS)
  }
}
