// Holds a host's conversation to the setting `forkHost`, in every agent that has a copy of it.

import { PARENT } from '../contract/conversation.ts'
import { Refusal } from '../contract/errors.ts'
import type { Descriptor, ForkSource } from '../contract/events.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { howToWiden, whyNotSent } from '../contract/vendor.ts'

export const INSTEAD = 'Without a fork, put what matters in the prompt. fork_from can also name one of your agents.'

export function checkMayForkHost({ settings, settingsFile }: Context): void {
  if (settings.forkHost !== 'never') return
  throw new Refusal(
    'UNAUTHORIZED',
    `The host's conversation may not be forked: "forkHost" is "never" in ${settingsFile}, which only the user can change. ${INSTEAD}`,
  )
}

/** How to run the fork where its source runs. */
function howToStay(driver: Driver, descriptor: Descriptor, source: ForkSource): string {
  const isOnItsProgram = driver.inProcess ? driver.name === source.driver : descriptor.provider === source.provider
  if (isOnItsProgram) return descriptor.model === source.model ? '' : 'Leave out model, or choose one at that vendor. '
  const id = source.isCaller ? PARENT : source.from
  return `Pass fork_from "${id}" with provider "${source.provider}" and no model, or choose a model at that vendor. `
}

/** Refuses a fork that would send it elsewhere. Returns who has it once the fork runs. */
export async function grantVendor(
  driver: Driver,
  descriptor: Descriptor,
  source: ForkSource,
  context: Context,
): Promise<string[] | undefined> {
  const { heldBy } = source
  if (!heldBy) return undefined
  const vendor = await driver.forks?.vendor(descriptor, context)
  const why = whyNotSent(heldBy, vendor, context)
  if (why === undefined) return [...new Set([...heldBy, ...(vendor ? [vendor] : [])])]
  const staying = heldBy.length > 0 ? howToStay(driver, descriptor, source) : ''
  throw new Refusal('UNAUTHORIZED', `${why} ${staying}${howToWiden(context)} ${INSTEAD}`)
}

/** For a fork that exists: its model, its endpoint's address and the setting can all change. */
export async function checkVendor(driver: Driver, descriptor: Descriptor, context: Context): Promise<void> {
  const heldBy = descriptor.fork?.heldBy
  if (!heldBy || context.settings.forkHost === 'any') return
  const why = whyNotSent(heldBy, await driver.forks?.vendor(descriptor, context), context)
  if (why === undefined) return
  throw new Refusal(
    'UNAUTHORIZED',
    `${why} Keep to the model and address that it began on, or start an agent without fork_from. ${howToWiden(context)}`,
  )
}
