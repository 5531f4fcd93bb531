// Decides which model a child runs on, and checks that the user has enabled its endpoint.

import { asRefusal, Refusal } from '../../../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../../../runtime/contract/example-model.ts'
import { inForm, settingsPlace } from '../../../../runtime/contract/extension-form.ts'
import type { Context, Effort } from '../../../../runtime/contract/settings.ts'
import { vendorAt } from '../../../../runtime/contract/vendor.ts'
import { ellipsize } from '../../../../runtime/util/text.ts'
import { ALIAS_ENDPOINT, idOfAlias } from './aliases.ts'
import { BUILT_IN, type Endpoint, resolveEndpoint } from './endpoints.ts'

export interface ModelChoice {
  /** `endpoint/id`. */
  name: string
  id: string
  endpoint: Endpoint
  effort?: Effort
}

interface NameParts {
  endpoint: string
  id: string
}

interface ModelPreferences {
  /** The model that the tool call or the named agent asks for. */
  asked?: string
  /** The model stored in the descriptor of this child, of its parent, or of the agent that it was forked from. */
  stored?: string
  effort?: Effort
}

/** Throws a `Refusal` unless this connection may use the model, and has the address and key to reach it. */
export function chooseModel(context: Context, { asked, stored, effort }: ModelPreferences): ModelChoice {
  const { settings, env } = context
  const place = settingsPlace(context)
  const defaultSetting = inForm(env, 'model') ?? `SUBAGENT_MODEL, or "model" in ${place},`
  const fromCall = asked !== undefined && asked !== 'inherit'
  const name = fromCall ? asked : (stored ?? settings.model)
  if (name === undefined) {
    throw new Refusal(
      'NO_PROVIDER',
      `No model is set. Set ${defaultSetting} to endpoint/model id, such as ${EXAMPLE_MODEL}.`,
    )
  }

  const shown = JSON.stringify(ellipsize(name, 200))
  const enabled = enabledEndpoints(context)
  const enabledList = enabled.size > 0 ? `Enabled endpoints: ${[...enabled].join(', ')}.` : 'No endpoint is enabled.'

  const parts = partsOf(name, context)
  if (!parts) {
    const problem = idOfAlias(name, {})
      ? `The alias ${shown} stands for a Claude model, and no enabled endpoint is known to have one.`
      : `The model ${shown} is not of the form endpoint/model id.`
    throw fromCall
      ? new Refusal('INVALID_ARGUMENT', `${problem} Correct it, or leave it out for the default. ${enabledList}`)
      : new Refusal('BAD_CONFIG', `${problem} Set ${defaultSetting} to a name such as ${EXAMPLE_MODEL}.`)
  }
  const { endpoint, id } = parts
  if (enabled.has(endpoint))
    return { name: `${endpoint}/${id}`, id, endpoint: resolveEndpoint(endpoint, context), effort }

  if (BUILT_IN.has(endpoint)) {
    throw new Refusal(
      fromCall ? 'UNAUTHORIZED' : 'BAD_CONFIG',
      `The endpoint of the model ${shown} is not enabled. ${enabledList} The user can enable it by adding "${endpoint}": {} to "endpoints" in ${place}.`,
    )
  }
  const problem = `The model ${shown} names an unknown endpoint.`
  const howToDefine = `define it under "endpoints" in ${place}.`
  if (fromCall) throw new Refusal('INVALID_ARGUMENT', `${problem} ${enabledList} Use an enabled one, or ${howToDefine}`)
  if (stored !== undefined) throw new Refusal('BAD_CONFIG', `${problem} To go on with this agent, ${howToDefine}`)
  throw new Refusal(
    'BAD_CONFIG',
    `${problem} Set ${defaultSetting} to a model of ${[...BUILT_IN.keys()].join(', ')}, or ${howToDefine}`,
  )
}

/** Throws a `Refusal` if this entry of `fallbackModels` could not take over. */
export function chooseFallback(name: string, context: Context): ModelChoice {
  const problem = `"fallbackModels" in ${context.settingsFile} names ${JSON.stringify(ellipsize(name, 200))}, which`
  if (!knowsModel(name, context)) {
    throw new Refusal(
      'BAD_CONFIG',
      `${problem} is on no known endpoint. Write endpoint/model id, with one of ${[...BUILT_IN.keys()].join(', ')} or one that you define under "endpoints".`,
    )
  }
  try {
    return chooseModel(context, { stored: name })
  } catch (error) {
    throw new Refusal(
      'BAD_CONFIG',
      `${problem} cannot be used. ${asRefusal(error).detail} Or remove it from that list.`,
    )
  }
}

export function vendorOf({ endpoint, id }: ModelChoice): string | undefined {
  return vendorAt(endpoint.baseUrl, id)
}

export function knowsModel(name: string, context: Context): boolean {
  return enabledEndpoints(context).has(partsOf(name, context)?.endpoint ?? '')
}

/** The endpoints in the settings, and the built-in ones that the default model and the fallbacks use. */
export function enabledEndpoints({ settings }: Context): Set<string> {
  const named = [settings.model ?? '', ...settings.fallbackModels].flatMap(
    (name) => parseModelName(name)?.endpoint ?? [],
  )
  return new Set([...Object.keys(settings.endpoints), ...named.filter((name) => BUILT_IN.has(name))])
}

/** Resolves an alias too, alone or after the built-in endpoint's name. On any other, it may be a gateway's own id. */
function partsOf(name: string, context: Context): NameParts | undefined {
  const { env, settings } = context
  const parts = parseModelName(name)
  if (parts)
    return parts.endpoint === ALIAS_ENDPOINT
      ? parseModelName(`${ALIAS_ENDPOINT}/${idOfAlias(parts.id, env) ?? parts.id}`)
      : parts

  const usual = parseModelName(settings.model ?? '')
  const apiOf = (endpoint: string): string | undefined =>
    settings.endpoints[endpoint]?.api ?? BUILT_IN.get(endpoint)?.api
  const candidates = [usual?.endpoint ?? ALIAS_ENDPOINT, ALIAS_ENDPOINT]
  for (const endpoint of candidates.filter(
    (each) => enabledEndpoints(context).has(each) && apiOf(each) === 'anthropic',
  )) {
    const id = idOfAlias(name, env, endpoint === usual?.endpoint ? usual.id : undefined)
    if (id !== undefined) return parseModelName(`${endpoint}/${id}`)
  }
  return undefined
}

export function parseModelName(name: string): NameParts | undefined {
  const [, endpoint, id] = /^([^/\s]+)\/(\S.*)$/.exec(name) ?? []
  // Google's API takes the id in its URL, where these characters would send the API key to another route.
  return endpoint && id && !/[?#%\p{Cc}]|\.\./u.test(id) ? { endpoint, id } : undefined
}
