// Checks that whoever sends a follow-up can reach the agent's model. A terminal often has none of what the host's entry
// sets, so the refusal names all that is missing at once.

import { VARIABLE_REFERENCE } from '../../../../runtime/contract/endpoint-settings.ts'
import { Refusal } from '../../../../runtime/contract/errors.ts'
import { isExtension } from '../../../../runtime/contract/extension-form.ts'
import { headerLines } from '../../../../runtime/contract/secrets.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { ellipsize } from '../../../../runtime/util/text.ts'
import { chooseModel, enabledEndpoints, parseModelName } from './choice.ts'
import { BUILT_IN, needsKey, variablesOf } from './endpoints.ts'

const START = 'Start the sender ("subagent-mcp ui" or "send", or the host\'s server) with'

/** The endpoint's variables that are not set: those that it cannot do without, and those that a host may have set. */
function unsetVariables(name: string, context: Context): { needed: string[]; optional: string[] } {
  const { env, settings } = context
  const builtIn = BUILT_IN.get(name)
  const { baseUrl, headers = {} } = settings.endpoints[name] ?? {}
  const isSet = (variable: string): boolean => Boolean(env[variable]?.trim())
  const firstIfNone = (variables: string[]): string[] => (variables.some(isSet) ? [] : variables.slice(0, 1))
  const { urls, keys } = variablesOf(name, context)
  const [url, key] = [baseUrl ? [] : firstIfNone(urls), firstIfNone(keys)]
  const moreHeaders = headerLines(env[builtIn?.headersVariable ?? ''] ?? '').map(([header]) => header)
  const inHeaders = Object.values(headers)
    .flatMap((value) => [...value.matchAll(VARIABLE_REFERENCE)])
    .flatMap(([, variable = '', fallback]) => (isSet(variable) || fallback !== undefined ? [] : variable))
  const isKeyNeeded = needsKey(name, context, [...Object.keys(headers), ...moreHeaders])
  const needed = [...new Set([...(builtIn?.baseUrl ? [] : url), ...(isKeyNeeded ? key : []), ...inHeaders])]
  return { needed, optional: [...url, ...key].filter((variable) => !needed.includes(variable)) }
}

/** Undefined if nothing is missing. What is there may still be wrong. */
function howToReach(model: string, name: string, context: Context): string | undefined {
  const { settings, settingsFile } = context
  // Its form has the sender's model and key, and `chooseModel` names the fields.
  if (isExtension(context.env)) return undefined
  if (!BUILT_IN.has(name) && !Object.hasOwn(settings.endpoints, name))
    return `${settingsFile} does not define the endpoint "${name}". ${START} SUBAGENT_CONFIG and the endpoint's key as the agent's host has them, or define it there under "endpoints".`
  const isEnabled = enabledEndpoints(context).has(name)
  const { needed, optional } = unsetVariables(name, context)
  if (isEnabled && needed.length === 0) return undefined
  const sentences = [
    `${START} these set: ${[...(isEnabled ? [] : [`SUBAGENT_MODEL=${model}`]), ...needed].join(', ')}.`,
    optional.length > 0 && `Add ${optional.join(' and ')} if set for the agent's host.`,
    !isEnabled && `In place of SUBAGENT_MODEL, you can add "${name}": {} to "endpoints" in ${settingsFile}.`,
  ]
  return sentences.filter(Boolean).join(' ')
}

export function checkSender(model: string | undefined, context: Context): void {
  const name = parseModelName(model ?? '')?.endpoint
  const shown = ellipsize(model ?? '', 200)
  const fix = name && howToReach(shown, name, context)
  if (fix)
    throw new Refusal(
      'BAD_CONFIG',
      `This agent uses ${shown}, and a message runs on its sender's settings and keys. ${fix}`,
    )
  chooseModel(context, { stored: model })
}
