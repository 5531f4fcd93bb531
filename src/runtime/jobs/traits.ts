// What the engine must know of a child's driver, which may be in another process.

import type { PriceSource } from '../contract/cost.ts'
import type { Descriptor } from '../contract/events.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { checkRoomToLoad } from '../util/process-limits.ts'
import type { Toolkit } from './toolkit.ts'

export interface Traits extends Pick<Driver, 'inProcess' | 'canSteer' | 'confirmsInput' | 'pricedByUsage'> {
  canGrant: boolean
  canResume: boolean
  /** By model, if the driver has a `priceSource`. At first only those that a cap on cost must know in advance. */
  priceSources: Map<string, PriceSource>
}

function can(driver: Driver, trait: 'canGrant' | 'canResume', descriptor: Descriptor): boolean {
  return typeof driver[trait] === 'function' ? driver[trait](descriptor) : (driver[trait] ?? false)
}

export function canGrant(driver: Driver, descriptor: Descriptor): boolean {
  return can(driver, 'canGrant', descriptor)
}

/** The child's model, and those that it may fall back on. */
export function modelsOf({ inProcess }: Pick<Driver, 'inProcess'>, descriptor: Descriptor, context: Context): string[] {
  if (descriptor.model === undefined) return []
  return [descriptor.model, ...(inProcess && !descriptor.isModelFixed ? context.settings.fallbackModels : [])]
}

export function traitsOf(driver: Driver, descriptor: Descriptor, context: Context): Traits {
  const { inProcess, canSteer, confirmsInput, pricedByUsage } = driver
  const priceSources = new Map<string, PriceSource>()
  if (driver.priceSource && context.settings.limits.maxCostPerDay !== null)
    for (const model of modelsOf(driver, descriptor, context))
      priceSources.set(model, driver.priceSource(model, context))
  return {
    inProcess,
    canSteer,
    confirmsInput,
    pricedByUsage,
    canGrant: canGrant(driver, descriptor),
    canResume: can(driver, 'canResume', descriptor),
    priceSources,
  }
}

export function traits(
  { registry }: Toolkit,
  { context, descriptor }: { context: Context; descriptor: Descriptor },
): Traits {
  checkRoomToLoad()
  return traitsOf(registry.driver(descriptor.driver, context), descriptor, context)
}
