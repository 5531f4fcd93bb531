import { spawn } from 'node:child_process'
import { Refusal, refusalIn } from '../runtime/contract/errors.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { onLines, parseJson } from '../runtime/util/lines.ts'
import { REFUSAL_ON_STDOUT, RUNTIME_ARGUMENT } from './entry.ts'
import { type Release, release } from './wire.ts'

/** Exits at once, which takes the runtime out of the server's process tree: opencode kills that whole tree. */
const LAUNCHER = `require('node:child_process').spawn(process.execPath, process.argv.slice(1), { detached: true, stdio: 'inherit', windowsHide: true }).unref()`

/** What Node itself needs. Keys and settings come with each connection. */
const PASSED_ON =
  /^(PATH|HOME|USERPROFILE|SYSTEMROOT|TMPDIR|TE?MP|LANG|TZ|NODE_EXTRA_CA_CERTS|NODE_USE_\w+|SSL_CERT_\w+|(HTTPS?|NO)_PROXY)$/i

/**
 * Resolves with the new process's release once it listens or has found the lock taken, and with nothing if it
 * has died. Rejects if it says why it cannot run.
 */
export async function launchRuntime(entry: string, dataDir: string): Promise<Release | undefined> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name)))
  const flags = process.execArgv.filter((flag) => !flag.startsWith('--inspect'))
  const args = [...flags, entry, RUNTIME_ARGUMENT, dataDir, REFUSAL_ON_STDOUT]
  const launcher = spawn(process.execPath, ['-e', LAUNCHER, '--', ...args], {
    cwd: dataDir,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
  })
  const outcome = deferred<{ said?: unknown; failure?: string }>()
  let stderr = ''
  onLines(launcher.stdout, {
    maxChars: () => Infinity,
    line: (text) => outcome.resolve({ said: parseJson(text) }),
    tooLong() {},
  })
  launcher.stderr.setEncoding('utf8').on('data', (text: string) => (stderr += text))
  launcher.on('close', () => outcome.resolve({ failure: stderr.trim() }))
  launcher.on('error', (error) => outcome.resolve({ failure: error.message }))
  const { said, failure } = await outcome.promise
  launcher.stdout.destroy()
  launcher.stderr.destroy()
  // A refusal names its own fix, and embedding would not be one.
  const refusal = refusalIn(said)
  if (refusal) throw refusal
  if (failure) {
    throw new Refusal(
      'UNAVAILABLE',
      `The shared runtime could not start: ${failure}\nMend that, or set SUBAGENT_RUNTIME=embedded to run it inside this server.`,
    )
  }
  return release.safeParse(said).data
}
