import { startRuntime } from '../compose.ts'
import { REFUSAL_ON_STDOUT, releaseOf } from '../daemon/entry.ts'
import { runUntilStopped } from '../daemon/process.ts'
import { messageOf, refusalIn } from '../runtime/contract/errors.ts'

/** The process that a server launches. It prints its release when it is ready, or else why it cannot run. */
export async function runSharedRuntime(entry: string, dataDir: string): Promise<void> {
  try {
    const release = releaseOf(entry)
    const daemon = await startRuntime({ dataDir, release, kind: 'shared' })
    const running = daemon && runUntilStopped(daemon)
    process.stdout.write(`${JSON.stringify(release)}\n`)
    await running
  } catch (error) {
    const refusal = process.argv.includes(REFUSAL_ON_STDOUT) ? refusalIn(error) : undefined
    const exit = (): never => process.exit(1)
    if (refusal) process.stdout.write(`${JSON.stringify({ code: refusal.code, detail: refusal.detail })}\n`, exit)
    else process.stderr.write(`${messageOf(error)}\n`, exit)
  }
}
