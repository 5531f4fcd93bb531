import { Refusal } from '../contract/errors.ts'
import type { Descriptor } from '../contract/events.ts'
import type { Fingerprint } from '../contract/fingerprint.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { switchedBy } from '../session/session.ts'
import { attach, type Content } from './attach.ts'
import { fingerprintOn } from './fingerprint.ts'
import { checkVendor } from './fork-vendor.ts'
import { answered } from './plugin-deadline.ts'
import type { Requester } from './requester.ts'
import { checkStillAllowed } from './rights.ts'
import type { Toolkit } from './toolkit.ts'
import { type Traits, traitsOf } from './traits.ts'

type Switch = Pick<Descriptor, 'model' | 'effort'>

interface FollowUp extends Requester {
  /** With the model and effort that its queued messages ask for. */
  current: Descriptor
  asked: Switch
  text: string
  files: string[] | undefined
  salt: string
}

/** Checks the model and effort that a follow-up asks for, and returns them as they are logged. */
async function grantSwitch(
  driver: Driver,
  current: Descriptor,
  { model, effort }: Switch,
  context: Context,
): Promise<Switch> {
  if (model === undefined && effort === undefined) return {}
  if (!driver.switchModel) {
    throw new Refusal(
      'UNSUPPORTED_CAPABILITY',
      `The provider "${current.provider}" cannot change an agent's model or effort. Leave both out, or start a new agent.`,
    )
  }
  const fullName = await driver.switchModel(switchedBy(current, { model, effort }), context)
  if (model === undefined) return { effort }
  if (current.isModelFixed && fullName !== current.model)
    throw new Refusal('INVALID_ARGUMENT', 'Its named agent fixes its model. Leave out model, or start another agent.')
  return { model: fullName ?? model, effort }
}

/** Checks a follow-up, and reads its attachments. */
export async function planSend(
  { registry, sandboxes }: Toolkit,
  { current, asked, text, files, salt, ...caller }: FollowUp,
): Promise<{ content: Content & Switch; descriptor: Descriptor; fingerprint: Fingerprint; traits: Traits }> {
  const { context } = caller
  checkStillAllowed(context, current.cwd)
  const driver = registry.driver(current.driver, context)
  const switched = await answered(registry, driver, grantSwitch(driver, current, asked, context))
  const descriptor = switchedBy(current, switched)
  await answered(registry, driver, Promise.resolve(driver.verify?.(descriptor, context)))
  await answered(registry, driver, checkVendor(driver, descriptor, context))
  const content = await attach(sandboxes, caller, { text, paths: files, driver, descriptor })
  const fingerprint = fingerprintOn(driver, { context, descriptor, salt })
  return {
    content: { ...content, ...switched },
    descriptor,
    fingerprint,
    traits: traitsOf(driver, descriptor, context),
  }
}
