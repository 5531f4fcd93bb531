import { existsSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { startRuntime } from '../compose.ts'
import { REFUSAL_ON_STDOUT, releaseOf, SUCCESSOR } from '../daemon/entry.ts'
import { runUntilStopped } from '../daemon/process.ts'
import type { Release } from '../daemon/wire.ts'
import { messageOf, refusalIn } from '../runtime/contract/errors.ts'

/** Far more than a runtime needs to end its processes. The try must be quicker than any server's launch. */
const SUCCESSOR_TRIES = 10_000
const TRY_EVERY_MS = 5

async function succeed(dataDir: string, release: Release): Promise<void> {
  process.stdout.write(`${JSON.stringify(release)}\n`)
  for (let tries = 0; tries < SUCCESSOR_TRIES && existsSync(dataDir); tries++) {
    const daemon = await startRuntime({ dataDir, release, kind: 'shared' })
    if (daemon) return runUntilStopped(daemon)
    await setTimeout(TRY_EVERY_MS)
  }
}

/** The process that a server launches. It prints its release when it is ready, or else why it cannot run. */
export async function runSharedRuntime(entry: string, dataDir: string): Promise<void> {
  try {
    const release = { ...releaseOf(entry), entry }
    if (process.argv.includes(SUCCESSOR)) return await succeed(dataDir, release)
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
