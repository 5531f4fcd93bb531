import type { Registry } from '../extensions/registry.ts'
import { closeInTime } from './worker.ts'

/** Ends what the workers of each driver shared. Never rejects. */
export async function closeDrivers(registry: Registry, warn: (error: unknown) => void): Promise<void> {
  const closings = registry
    .allDrivers()
    .map((driver) => closeInTime(`The driver "${driver.name}"`, () => driver.close?.()).catch(warn))
  await Promise.all(closings)
}
