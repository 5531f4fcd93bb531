// A runner's second thread. It holds the connection, and ends the process with it, whatever the main thread is doing.

import { fileURLToPath } from 'node:url'
import { workerData } from 'node:worker_threads'
import { onLines } from '../../runtime/util/lines.ts'
import { connectToOwner } from '../lock.ts'
import { secretOf } from '../run-directory.ts'
import { writeFrame } from '../wire.ts'
import { ALIVE, ALIVE_MS, Counter, FAULT, faultLine, type ThreadData } from './shared-state.ts'
import { whenBlocked } from './watchdog.ts'

const { dataDir, hello, port, counters } = workerData as ThreadData

/** Its commands end as after a crash of the runtime: their watchers see their pipes close. */
function die(): never {
  process.kill(process.pid, 'SIGKILL')
  process.exit(1)
}

const socket = (await connectToOwner(dataDir)) ?? die()
socket.on('close', die)
writeFrame(socket, { type: 'hello', secret: secretOf(dataDir), runner: hello })
onLines(socket, {
  maxChars: () => Infinity,
  line(text) {
    // A frame is a refusal, or the welcome of a release that has no runners.
    if (text.startsWith('{')) die()
    port.postMessage(text)
    Atomics.add(counters, Counter.lines, 1)
    Atomics.notify(counters, Counter.lines)
  },
  tooLong() {},
})

function send(line: string): void {
  socket.write(`${line}\n`, () => line.startsWith(FAULT) && die())
}
port.on('message', send)
setInterval(send, ALIVE_MS, ALIVE)
send(faultLine(await whenBlocked(counters), fileURLToPath(new URL('.', import.meta.url))))
