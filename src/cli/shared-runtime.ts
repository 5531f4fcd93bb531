import { startRuntime } from '../compose.ts'
import { releaseOf } from '../daemon/entry.ts'
import { runUntilStopped } from '../daemon/process.ts'
import { messageOf } from '../runtime/contract/errors.ts'

/** The process that a server launches. When ready it prints its release on stdout, or else on stderr why it is not. */
export async function runSharedRuntime(entry: string, dataDir: string): Promise<void> {
  try {
    const release = releaseOf(entry)
    const daemon = await startRuntime({ dataDir, release, kind: 'shared' })
    const running = daemon && runUntilStopped(daemon)
    process.stdout.write(`${JSON.stringify(release)}\n`)
    await running
  } catch (error) {
    process.stderr.write(`${messageOf(error)}\n`, () => process.exit(1))
  }
}
