// Decides which model a child runs on, and checks that the user has enabled its endpoint.

import { Refusal } from '../../../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../../../runtime/contract/example-model.ts'
import type { Context, Effort } from '../../../runtime/contract/settings.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { BUILT_IN, type Endpoint, resolveEndpoint } from './endpoints.ts'

export interface ModelChoice {
  /** `endpoint/id`. */
  name: string
  id: string
  endpoint: Endpoint
  effort?: Effort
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
  const enabledList = enabled.size > 0 ? `Enabled endpoints: ${[...enabled].join(', ')}.` : 'No endpoint is enabled.'

  const parts = parseModelName(name)
  if (!parts) {
    const problem = `The model ${shown} is not of the form endpoint/model id.`
    throw fromCall
      ? new Refusal('INVALID_ARGUMENT', `${problem} Correct it, or leave it out for the default. ${enabledList}`)
      : new Refusal('BAD_CONFIG', `${problem} Set ${defaultSetting} to a name such as ${EXAMPLE_MODEL}.`)
  }
  if (enabled.has(parts.endpoint))
    return { name, id: parts.id, endpoint: resolveEndpoint(parts.endpoint, context), effort }

  if (BUILT_IN.has(parts.endpoint)) {
    throw new Refusal(
      fromCall ? 'UNAUTHORIZED' : 'BAD_CONFIG',
      `The endpoint of the model ${shown} is not enabled. ${enabledList} The user can enable it by adding "${parts.endpoint}": {} to "endpoints" in ${settingsFile}.`,
    )
  }
  const problem = `The model ${shown} names an unknown endpoint.`
  const howToDefine = `define it under "endpoints" in ${settingsFile}.`
  if (fromCall) throw new Refusal('INVALID_ARGUMENT', `${problem} ${enabledList} Use an enabled one, or ${howToDefine}`)
  if (stored !== undefined) throw new Refusal('BAD_CONFIG', `${problem} To go on with this agent, ${howToDefine}`)
  throw new Refusal(
    'BAD_CONFIG',
    `${problem} Set ${defaultSetting} to a model of ${[...BUILT_IN.keys()].join(', ')}, or ${howToDefine}`,
  )
}

export function knowsModel(name: string, context: Context): boolean {
  return enabledEndpoints(context).has(parseModelName(name)?.endpoint ?? '')
}

/** The endpoints in the settings, and the built-in one that the default model uses. */
function enabledEndpoints({ settings }: Context): Set<string> {
  const enabled = new Set(Object.keys(settings.endpoints))
  const defaultEndpoint = parseModelName(settings.model ?? '')?.endpoint
  if (defaultEndpoint !== undefined && BUILT_IN.has(defaultEndpoint)) enabled.add(defaultEndpoint)
  return enabled
}

function parseModelName(name: string): { endpoint: string; id: string } | undefined {
  const [, endpoint, id] = /^([^/\s]+)\/(\S.*)$/.exec(name) ?? []
  // Google's API takes the id in its URL, where these characters would send the API key to another route.
  return endpoint && id && !/[?#%\p{Cc}]|\.\./u.test(id) ? { endpoint, id } : undefined
}
