// Who answers a Claude Code's requests, and so has its conversation.

import type { HostLookup } from '../../../runtime/contract/conversation.ts'
import type { Descriptor } from '../../../runtime/contract/events.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { vendorAt, VENDORS } from '../../../runtime/contract/vendor.ts'
import { type Environment, variable } from '../../../runtime/util/environment.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import { childEnvironment } from '../../subprocess/environment.ts'
import { leastRights, storedProgram } from '../../subprocess/program.ts'
import { variablesIn, withLogin } from '../preferences.ts'
import { loadSdk } from '../sdk.ts'
import { readProjectFiles, readSettings, readUserFile } from '../settings-files.ts'
import { sessionFileOf } from './branch.ts'
import { rowsBackwards } from './rows.ts'

/** Claude Code notes its route at each prompt. Older releases never do, and must not cost a whole transcript. */
const MAX_ROWS_TO_ROUTE = 2000

/** Services whose address we cannot tell. */
const OTHER_SERVICES = /^CLAUDE_CODE_USE_(MANTLE|GATEWAY|ANTHROPIC_\w+)$/

function baseUrlIn(env: Environment): string | undefined {
  const get = (name: string): string | undefined => variable(env, name)
  const isOn = (name: string): boolean => /^(1|true|yes|on)$/i.test(get(name) ?? '')
  if (get('ANTHROPIC_UNIX_SOCKET') || Object.keys(env).some((name) => OTHER_SERVICES.test(name) && isOn(name)))
    return undefined
  if (isOn('CLAUDE_CODE_USE_BEDROCK')) {
    const region = get('AWS_REGION') ?? get('AWS_DEFAULT_REGION')
    return get('ANTHROPIC_BEDROCK_BASE_URL') ?? `https://bedrock-runtime${region ? `.${region}` : ''}.amazonaws.com`
  }
  if (isOn('CLAUDE_CODE_USE_FOUNDRY')) {
    const resource = get('ANTHROPIC_FOUNDRY_RESOURCE')
    return get('ANTHROPIC_FOUNDRY_BASE_URL') ?? (resource && `https://${resource}.services.ai.azure.com`)
  }
  if (isOn('CLAUDE_CODE_USE_VERTEX')) {
    const region = get('CLOUD_ML_REGION') ?? 'global'
    const prefix = region === 'global' ? '' : `${region}-`
    return get('ANTHROPIC_VERTEX_BASE_URL') ?? `https://${prefix}aiplatform.googleapis.com`
  }
  return get('ANTHROPIC_BASE_URL') ?? 'https://api.anthropic.com'
}

function vendorIn(env: Environment, model: string | undefined): string | undefined {
  return vendorAt(baseUrlIn(env) ?? '', model)
}

/** The variables that a child's program runs with. */
export function environmentOf(descriptor: Descriptor, context: Context): Environment {
  return childEnvironment(leastRights({ context }), withLogin(storedProgram(descriptor, context), context))
}

export async function vendorOfChild(descriptor: Descriptor, context: Context): Promise<string | undefined> {
  const { files } = await readSettings(descriptor, context, await loadSdk(context))
  if (files.some(({ kind, content }) => kind !== 'project' && content.forceLoginMethod === 'gateway')) return undefined
  const managed = variablesIn(files.filter(({ kind }) => kind === 'managed'))
  return vendorIn({ ...environmentOf(descriptor, context), ...managed }, descriptor.model)
}

async function routeOf(file: string): Promise<string | undefined> {
  let count = 0
  for await (const { type, provider } of rowsBackwards(file)) {
    if (type === 'api-request-route') return provider
    if (++count > MAX_ROWS_TO_ROUTE) break
  }
  return undefined
}

/**
 * A host hands its variables to our server, with those of its settings. But the server's entry can set them otherwise,
 * so they count only if the transcript and the settings agree.
 */
export async function vendorOfHost(
  { origin, context }: Omit<HostLookup, 'signal'>,
  file: string,
  model: string | undefined,
): Promise<string | undefined> {
  const route = await routeOf(sessionFileOf(file)).catch(() => {})
  if (route === 'anthropic') return VENDORS.anthropic
  if (origin.isOverHttp) return undefined
  const { env, workspace } = context
  const vendor = vendorIn(env, model)
  if (vendor === VENDORS.anthropic && route && /^(customEndpoint|gateway|bedrock|vertex|foundry)$/.test(route))
    return undefined
  const project = variable(env, 'CLAUDE_PROJECT_DIR') ?? workspace
  const files = orElse([], () => [...readUserFile(context), ...readProjectFiles(project)])
  return vendorIn({ ...env, ...variablesIn(files) }, model) === vendor ? vendor : undefined
}
