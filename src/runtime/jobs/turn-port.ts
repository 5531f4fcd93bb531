// Makes a driver's `Turn` of what the engine sends, which is only data and functions of data.

import { setImmediate } from 'node:timers/promises'
import type { PriceSource } from '../contract/cost.ts'
import type { Driver, Launch, Turn } from '../contract/provider.ts'

export interface TurnPort extends Omit<Turn, 'queued' | 'waitForModel'> {
  queued(request: () => Promise<void>): Promise<void>
  waitForModel(waiting: () => Promise<unknown>, why: Parameters<Turn['waitForModel']>[1]): Promise<unknown>
  /** Gives up its slot and stops its clocks until `waiting` ends. */
  waitForRoom: (waiting: () => Promise<unknown>) => Promise<unknown>
  /** Comes before a fact or a model that must be priced. */
  priceBy: (model: string, source: PriceSource) => void
}

/** A driver's results and errors stay in its own process, where it can tell them by their class. */
export function turnOf({ priceBy, ...port }: TurnPort, driver: Driver, { descriptor, context }: Launch): Turn {
  const priced = new Set<string>()
  let running = descriptor.model ?? descriptor.provider
  const price = (model: string): void => {
    if (driver.priceSource && !priced.has(model)) priceBy(model, driver.priceSource(model, context))
    priced.add(model)
  }
  return {
    ...port,
    record(fact) {
      if (fact.type === 'usage') price(fact.model ?? running)
      port.record(fact)
    },
    runsOn(model) {
      price(model)
      port.runsOn(model)
      running = model
    },
    queued: (request) =>
      new Promise((resolve, reject) => {
        // The slot and the share of the cost cap are held until the driver has recorded what the request cost.
        const held = (): Promise<void> =>
          request()
            .then(resolve, reject)
            .then(() => setImmediate())
        port.queued(held).catch(reject)
      }),
    async waitForModel(waiting, why) {
      const ended = Promise.allSettled([waiting]).then(() => {})
      await port.waitForModel(() => ended, why)
      return waiting
    },
  }
}
