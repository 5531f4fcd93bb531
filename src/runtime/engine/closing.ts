import type { Registry } from '../extensions/registry.ts'
import { inTime } from '../util/in-time.ts'

/** How long a worker or a driver may take to close before the runtime goes on without it. */
const CLOSE_MS = 20_000

export async function closeInTime(what: string, close: () => void | Promise<void>): Promise<void> {
  await inTime(CLOSE_MS, Promise.resolve(close()), () => new Error(`${what} did not close within ${CLOSE_MS / 1000} s`))
}

/** Ends what the workers of each driver shared. Never rejects. */
export async function closeDrivers(registry: Registry, warn: (error: unknown) => void): Promise<void> {
  const closings = registry
    .allDrivers()
    .map((driver) => closeInTime(`The driver "${driver.name}"`, () => driver.close?.()).catch(warn))
  await Promise.all(closings)
}
