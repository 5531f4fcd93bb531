// Reads the fields of the extension's form that are more than a variable for one setting.

import { Refusal } from '../runtime/contract/errors.ts'
import { answerTo, type Field, fieldOrVariable, isExtension } from '../runtime/contract/extension-form.ts'
import { type Settings, type SettingsInput, settings, writtenSettings } from '../runtime/contract/settings.ts'
import type { Environment } from '../runtime/util/environment.ts'
import { parseJsonc } from './jsonc.ts'
import { type Layer, readLayer, validate } from './layer.ts'

/** The same as a settings file, as text. */
export function typedSettings(env: Environment, note: Parameters<typeof readLayer>[2]): { name: string; layer: Layer } {
  const name = fieldOrVariable(env, 'settings')
  return { name, layer: readLayer(parseJsonc(answerTo(env, 'settings') ?? '', name), writtenSettings, note) }
}

/** These add to the settings, so an empty field or box changes nothing. They widen no right that `overrides` sets. */
export function withAnswers(given: Settings, env: Environment, overrides: SettingsInput): Settings {
  const domains = answerTo(env, 'domains')?.match(/[^\s,;]+/g) ?? []
  if (domains.length > 0) validate(settings, { allowedDomains: domains }, () => fieldOrVariable(env, 'domains'))
  return {
    ...given,
    allowedDomains: [...new Set([...given.allowedDomains, ...(overrides.allowedDomains ? [] : domains)])],
    approvals: overrides.approvals ?? approvalsIn(env) ?? given.approvals,
    endpoints: withBaseUrl(given, env),
  }
}

/** The form cannot tell "no" from no answer. A variable that the user typed can. */
function approvalsIn(env: Environment): Settings['approvals'] | undefined {
  const isTicked = tickOf(env, 'approvals')
  if (isTicked) return 'ask'
  return isTicked === false && !isExtension(env) ? 'never' : undefined
}

/** Undefined if the box has no answer. */
export function tickOf(env: Environment, field: Field): boolean | undefined {
  const answer = answerTo(env, field)?.toLowerCase()
  if (answer === undefined) return undefined
  if (answer === 'true' || answer === 'false') return answer === 'true'
  throw new Refusal('BAD_CONFIG', `${fieldOrVariable(env, field)} is "${answer}". Set it to true or false.`)
}

/** As a setting too, since a runtime of release 0.1.0 would send the key to the endpoint's default address. */
function withBaseUrl({ model, endpoints }: Settings, env: Environment): Settings['endpoints'] {
  const baseUrl = answerTo(env, 'base_url')
  if (baseUrl === undefined) return endpoints
  const field = fieldOrVariable(env, 'base_url')
  const name = /^([^/]+)\//.exec(model ?? '')?.[1]
  if (name === undefined) {
    throw new Refusal(
      'BAD_CONFIG',
      `${field} is set, but no model is. Empty it, or set ${fieldOrVariable(env, 'model')} to endpoint/model id, such as compatible/my-model.`,
    )
  }
  return validate(settings, { endpoints: { ...endpoints, [name]: { ...endpoints[name], baseUrl } } }, () => field)
    .endpoints
}

export function unusedAnswers({ model }: Settings, env: Environment): string[] {
  if (model !== undefined || answerTo(env, 'key') === undefined) return []
  return [`${fieldOrVariable(env, 'key')} is not used until ${fieldOrVariable(env, 'model')} names a model.`]
}
