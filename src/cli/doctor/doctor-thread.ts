// The thread in which a server runs doctor's checks.
import { parentPort, workerData } from 'node:worker_threads'
import { runChecks } from './run-checks.ts'

const SECONDS = 20

const { signal } = new AbortController()
void runChecks({ entryPoint: workerData, seconds: SECONDS, signal, isForHost: true }).then((findings) => {
  parentPort?.postMessage(findings)
  // A plugin's timer, or a check that timed out, would keep the thread alive.
  process.exit()
})
