// Runs doctor's checks for a server. A thread keeps the user's plugins out of it, and needs no Node program to start.
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { messageOf } from '../../runtime/contract/errors.ts'
import { IS_SOURCE, OWN_FOLDER } from '../../runtime/util/build.ts'
import type { RootConnection } from '../root.ts'
import type { Finding } from './check.ts'

const THREAD = join(OWN_FOLDER, IS_SOURCE ? 'cli/doctor/doctor-thread.ts' : 'doctor-thread.js')
/** Hosts give a call up after a minute. */
const WAIT_MS = 40_000
/** Findings that nobody has come back for by then may no longer be true. */
const KEEP_MS = 30_000
/** Each check has a limit of its own, which a plugin that never yields would defeat. */
const MOST_MS = 180_000

async function check(root: RootConnection): Promise<Finding[]> {
  // If the runtime must be embedded, then in the server, and not in a thread that soon ends.
  const connected = root.admin().then((admin) => admin.list({ scope: 'children', limit: 1 }))
  await Promise.race([connected.catch(() => {}), setTimeout(WAIT_MS / 4, undefined, { ref: false })])
  const found = await root.workspace().catch(() => undefined)
  // Only the server can ask the host for its folder. The thread finds the scratch workspace, and its notes, by itself.
  const env = found?.notes.length === 0 ? { ...process.env, SUBAGENT_WORKSPACE: found.workspace } : { ...process.env }
  const thread = new Worker(THREAD, { env, stdout: true })
  thread.stdout.pipe(process.stderr)
  const limit = globalThis.setTimeout(() => void thread.terminate(), MOST_MS).unref()
  return new Promise<Finding[]>((resolve, reject) => {
    thread.on('message', resolve).on('error', reject)
    thread.on('exit', () => reject(new Error('they were cut short')))
  }).finally(() => clearTimeout(limit))
}

function failed(error: unknown): Finding[] {
  const fix = 'Remove any "plugins" from the settings, or install subagent-mcp again.'
  return [{ check: 'doctor', status: 'failure', message: `The checks could not be run (${messageOf(error)}). ${fix}` }]
}

export class Checkup {
  private running?: Promise<Finding[]>

  constructor(private readonly root: RootConnection) {}

  /** Undefined if they take too long for one call. Callers that overlap share one run. */
  async findings(): Promise<Finding[] | undefined> {
    const running = (this.running ??= check(this.root).catch(failed))
    const forget = (): void => {
      if (this.running === running) this.running = undefined
    }
    const findings = await Promise.race([running, setTimeout(WAIT_MS, undefined, { ref: false })])
    if (findings) forget()
    else void running.then(() => setTimeout(KEEP_MS, undefined, { ref: false })).then(forget)
    return findings
  }
}
