// Takes the fingerprint of a connection's work, and holds another connection to it.

import { asRefusal } from '../contract/errors.ts'
import type { Descriptor } from '../contract/events.ts'
import { differenceOf, type Fingerprint, fingerprintOf } from '../contract/fingerprint.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context, Sandbox } from '../contract/settings.ts'
import { checkStillAllowed } from './rights.ts'
import type { Toolkit } from './toolkit.ts'

interface Work {
  context: Context
  descriptor: Descriptor
  salt: string
}

function apiKeysIn({ env }: Context): unknown {
  return Object.keys(env)
    .filter((name) => /API_?KEY/i.test(name))
    .sort()
    .map((name) => [name, env[name]])
}

/** With no `driver`, for work that asks no model. */
export function fingerprintOn(driver: Driver | undefined, { context, descriptor, salt }: Work): Fingerprint {
  if (!driver) return fingerprintOf(context, salt)
  const credentials = driver.credentials ? driver.credentials(descriptor, context) : apiKeysIn(context)
  return fingerprintOf(context, salt, { model: descriptor.model, credentials })
}

export function landingFingerprint({ registry }: Toolkit, work: Work & { resolve: boolean }): Fingerprint {
  return fingerprintOn(work.resolve ? registry.driver(work.descriptor.driver, work.context) : undefined, work)
}

/** Why this connection may not go on with another's work, as a clause. A log of release 0.1.0 has no `fingerprints`. */
export async function whyNotResume(
  { registry }: Toolkit,
  { context, descriptor, salt, sandbox, fingerprints }: Work & { sandbox: Sandbox; fingerprints: Fingerprint[] },
): Promise<string | undefined> {
  try {
    const asksModel = fingerprints.length === 0 || fingerprints.some(({ credentials }) => credentials !== undefined)
    const driver = asksModel ? registry.driver(descriptor.driver, context) : undefined
    for (const logged of fingerprints) {
      const work = { context, descriptor: { ...descriptor, model: logged.model }, salt }
      const offered = fingerprintOn(logged.credentials === undefined ? undefined : driver, work)
      const difference = differenceOf(logged, offered, sandbox)
      if (difference) return difference
    }
    checkStillAllowed(context, descriptor.cwd)
    await driver?.verify?.(descriptor, context)
    return undefined
  } catch (error) {
    return `cannot run it (${asRefusal(error).detail})`
  }
}
