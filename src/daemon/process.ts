import type { Daemon } from './daemon.ts'

/** Gives this process over to a runtime, and ends the process when the runtime stops. */
export async function runUntilStopped(daemon: Daemon<unknown>): Promise<never> {
  // Only Ctrl-C is a person's wish to stop the work. The others come with a shutdown or a closed terminal.
  process.on('SIGINT', () => void daemon.stop())
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => void daemon.suspend(signal))
  // One plugin's stray promise is no reason to cut every agent off.
  process.on('unhandledRejection', (error) => daemon.warn(error))
  process.on('uncaughtExceptionMonitor', (error) => daemon.warn(error))
  // The process that started this one may have closed these pipes.
  for (const stream of [process.stdout, process.stderr]) stream.removeAllListeners('error').on('error', () => {})
  await daemon.stopped
  process.exit(0)
}
