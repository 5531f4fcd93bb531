import { Refusal } from '../../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../../runtime/contract/example-model.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { BUILT_IN, type Endpoint, resolveEndpoint } from './endpoints.ts'

export interface Choice {
  /** `endpoint/id`. */
  name: string
  id: string
  endpoint: Endpoint
}

interface Wanted {
  /** By a call or a named agent. */
  asked?: string
  /** In the descriptor of this child, its parent or its fork's source. */
  stored?: string
}

/** Throws a `Refusal` unless this connection may use the model and has what it takes to reach it. */
export function chooseModel(context: Context, { asked, stored }: Wanted): Choice {
  const { settings, settingsFile } = context
  const defaultSetting = `SUBAGENT_MODEL, or "model" in ${settingsFile},`
  const name = asked ?? stored ?? settings.model
  if (name === undefined) {
    throw new Refusal(
      'NO_PROVIDER',
      `No model is set. Set ${defaultSetting} to endpoint/model id, such as ${EXAMPLE_MODEL}.`,
    )
  }

  const fromCall = asked !== undefined
  const shown = JSON.stringify(ellipsize(name, 200))
  const enabled = enabledEndpoints(context)
  const offer = enabled.size > 0 ? `Enabled endpoints: ${[...enabled].join(', ')}.` : 'No endpoint is enabled.'

  const parts = split(name)
  if (!parts) {
    const problem = `The model ${shown} is not of the form endpoint/model id.`
    throw fromCall
      ? new Refusal('INVALID_ARGUMENT', `${problem} Correct it, or leave it out for the default. ${offer}`)
      : new Refusal('BAD_CONFIG', `${problem} Set ${defaultSetting} to a name such as ${EXAMPLE_MODEL}.`)
  }
  if (enabled.has(parts.endpoint)) return { name, id: parts.id, endpoint: resolveEndpoint(parts.endpoint, context) }

  if (BUILT_IN.has(parts.endpoint)) {
    throw new Refusal(
      fromCall ? 'UNAUTHORIZED' : 'BAD_CONFIG',
      `The endpoint of the model ${shown} is not enabled. ${offer} The user can enable it by adding "${parts.endpoint}": {} to "endpoints" in ${settingsFile}.`,
    )
  }
  const problem = `The model ${shown} names an unknown endpoint.`
  const define = `define it under "endpoints" in ${settingsFile}.`
  if (fromCall) throw new Refusal('INVALID_ARGUMENT', `${problem} ${offer} Use an enabled one, or ${define}`)
  if (stored !== undefined) throw new Refusal('BAD_CONFIG', `${problem} To go on with this agent, ${define}`)
  throw new Refusal(
    'BAD_CONFIG',
    `${problem} Set ${defaultSetting} to a model of ${[...BUILT_IN.keys()].join(', ')}, or ${define}`,
  )
}

export function knowsModel(name: string, context: Context): boolean {
  return enabledEndpoints(context).has(split(name)?.endpoint ?? '')
}

function enabledEndpoints({ settings }: Context): Set<string> {
  const enabled = new Set(Object.keys(settings.endpoints))
  const usual = split(settings.model ?? '')?.endpoint
  if (usual !== undefined && BUILT_IN.has(usual)) enabled.add(usual)
  return enabled
}

function split(name: string): { endpoint: string; id: string } | undefined {
  const [, endpoint, id] = /^([^/\s]+)\/(\S.*)$/.exec(name) ?? []
  // Google's API takes the id in its URL, where these would lead the key to another route.
  return endpoint && id && !/[?#%\p{Cc}]|\.\./u.test(id) ? { endpoint, id } : undefined
}
