// The user's consent to a provider whose program cannot enforce our sandbox.

import { Refusal } from '../../runtime/contract/errors.ts'
import { settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Delegation } from '../../runtime/contract/provider.ts'
import type { Context, ProviderSettings } from '../../runtime/contract/settings.ts'

/** For `Provider.problem`: says how to give the consent, if it is missing. None covers a caller that is sandboxed. */
export function consentProblem(
  provider: string,
  settings: ProviderSettings,
  context: Context,
  { parentSandbox = 'full-access' }: Pick<Delegation, 'parentSandbox'> = {},
): string | undefined {
  if (parentSandbox !== 'full-access')
    return `The provider "${provider}" does not enforce our sandbox, so an agent in the ${parentSandbox} sandbox cannot start it. Use another provider.`
  if (settings.sandbox === 'provider-managed') return undefined
  return `The provider "${provider}" cannot enforce our sandbox, so its program's own settings decide what a child may touch. To accept that, the user adds this to ${settingsPlace(context)}: "providers": { ${JSON.stringify(provider)}: { "sandbox": "provider-managed" } }`
}

/**
 * Throws a `Refusal` unless the user has consented and the caller is not sandboxed itself. Returns notes for the
 * child's results.
 */
export function checkProviderManaged(
  provider: string,
  settings: ProviderSettings,
  { context, sandbox, parentSandbox }: Delegation,
): string[] {
  const problem = consentProblem(provider, settings, context, { parentSandbox })
  if (problem) throw new Refusal('UNAUTHORIZED', problem)
  return [`Its sandbox is provider-managed: "${provider}" decides what it may touch, and ${sandbox} is not enforced.`]
}
