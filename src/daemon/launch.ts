import { spawn } from 'node:child_process'
import { Refusal } from '../runtime/contract/errors.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { parseJson } from '../runtime/util/lines.ts'
import { RUNTIME_ARGUMENT } from './entry.ts'
import { type Release, release } from './wire.ts'

/** Exits at once, which takes the runtime out of the server's process tree: opencode kills that whole tree. */
const LAUNCHER = `require('node:child_process').spawn(process.execPath, process.argv.slice(1), { detached: true, stdio: 'inherit', windowsHide: true }).unref()`

/** What Node itself needs. Keys and settings come with each connection. */
const PASSED_ON =
  /^(PATH|HOME|USERPROFILE|SYSTEMROOT|TMPDIR|TE?MP|LANG|TZ|NODE_EXTRA_CA_CERTS|NODE_USE_\w+|SSL_CERT_\w+|(HTTPS?|NO)_PROXY)$/i

const REFUSED = 'UNAVAILABLE: '

/**
 * Resolves with the new process's release once it listens or has found the lock taken, and with nothing if it
 * has died. Rejects if it says why it cannot run.
 */
export async function launchRuntime(entry: string, dataDir: string): Promise<Release | undefined> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name)))
  const flags = process.execArgv.filter((flag) => !flag.startsWith('--inspect'))
  const launcher = spawn(process.execPath, ['-e', LAUNCHER, '--', ...flags, entry, RUNTIME_ARGUMENT, dataDir], {
    cwd: dataDir,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
  })
  const outcome = deferred<string>()
  let complaint = ''
  let launched: Release | undefined
  launcher.stdout.setEncoding('utf8').on('data', (line: string) => {
    launched = release.safeParse(parseJson(line)).data
    outcome.resolve('')
  })
  launcher.stderr.setEncoding('utf8').on('data', (text: string) => (complaint += text))
  launcher.on('close', () => outcome.resolve(complaint.trim()))
  launcher.on('error', (error) => outcome.resolve(error.message))
  const failure = await outcome.promise
  launcher.stdout.destroy()
  launcher.stderr.destroy()
  // A refusal names its own fix, and embedding would not be one.
  if (failure.startsWith(REFUSED)) throw new Refusal('UNAVAILABLE', failure.slice(REFUSED.length))
  if (failure !== '') {
    throw new Refusal(
      'UNAVAILABLE',
      `The shared runtime could not start: ${failure}\nMend that, or set SUBAGENT_RUNTIME=embedded to run it inside this server.`,
    )
  }
  return launched
}
