// The thread in which a server runs doctor's checks.
import { join } from 'node:path'
import { parentPort } from 'node:worker_threads'
import { BIN, IS_SOURCE, OWN_FOLDER } from '../../runtime/util/build.ts'
import { runChecks } from './run-checks.ts'

const SECONDS = 20
/** Not the server's own: its install may since have been removed, or replaced by another release. */
const entryPoint = join(OWN_FOLDER, IS_SOURCE ? 'server.ts' : BIN)

const { signal } = new AbortController()
void runChecks({ entryPoint, seconds: SECONDS, signal, isForHost: true }).then((findings) => {
  parentPort?.postMessage(findings)
  // A plugin's timer, or a check that timed out, would keep the thread alive.
  process.exit()
})
