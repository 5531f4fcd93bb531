import { CLAUDE } from '../../providers/claude-code/product.ts'
import { CODEX } from '../../providers/codex/product.ts'
import { ALIAS_VARIABLES } from '../../providers/in-process/models/endpoint/aliases.ts'
import { enabledEndpoints } from '../../providers/in-process/models/endpoint/choice.ts'
import { BUILT_IN } from '../../providers/in-process/models/endpoint/endpoints.ts'
import { TRUST_VARIABLES } from '../../providers/in-process/trust.ts'
import { headerVariables } from '../../runtime/contract/endpoint-settings.ts'
import { FORM } from '../../runtime/contract/extension-form.ts'
import type { Context, WrittenSettings } from '../../runtime/contract/settings.ts'
import { variable } from '../../runtime/util/environment.ts'

/** They change what the server does, so a host should see them as the command line does. */
const FORWARDED_IF_SET = [
  ...['MODEL', 'PROVIDER', 'SANDBOX', 'RUNTIME', 'NO_SOCKETS'].map((name) => `SUBAGENT_${name}`),
  ...[FORM.base_url, FORM.domains, FORM.approvals, FORM.settings, FORM.sdk_registry].map((field) => field.variable),
  ...['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  ...TRUST_VARIABLES,
  ...ALIAS_VARIABLES,
  'NODE_USE_ENV_PROXY',
  ...[CLAUDE, CODEX].flatMap((product) => product.loginVariables ?? []),
]

/** What a host must pass to the server, in whichever project it starts one. */
export function neededVariables(context: Context & { settings: WrittenSettings }): string[] {
  const { settings } = context
  const projects = Object.values(settings.workspaces ?? {}).map((entry) => ({
    ...entry,
    endpoints: { ...settings.endpoints, ...entry.endpoints },
  }))
  return [...new Set([settings, ...projects].flatMap((each) => variablesFor({ ...context, settings: each })))]
}

/** A key is included only if the settings enable its endpoint or pass it on. */
function variablesFor(context: Context): string[] {
  const { env, settings } = context
  const isSet = (name: string): boolean => variable(env, name) !== undefined
  const defaultEndpoint = settings.model?.split('/', 1) ?? []
  const endpointVariables = [...enabledEndpoints(context)].flatMap((name) => {
    const { prefixes = [], keyless, baseUrl, tokenVariable, headersVariable } = BUILT_IN.get(name) ?? {}
    const own = settings.endpoints[name]
    const pick = (suffix: string, isRequired: boolean): string[] => {
      const names = prefixes.map((prefix) => `${prefix}_${suffix}`)
      return names.some(isSet) ? names.filter(isSet) : names.slice(0, isRequired ? 1 : 0)
    }
    const token = [tokenVariable ?? []].flat().filter(isSet)
    const endpointKeys = own?.apiKeyEnv ? [own.apiKeyEnv] : pick('API_KEY', !keyless && token.length === 0)
    const headers = [...[headersVariable ?? []].flat().filter(isSet), ...headerVariables(own ?? {})]
    const keys = defaultEndpoint.includes(name) && isSet('SUBAGENT_MODEL_KEY') ? ['SUBAGENT_MODEL_KEY'] : endpointKeys
    return [...keys, ...token, ...headers, ...pick('BASE_URL', (own?.baseUrl ?? baseUrl) === undefined)]
  })
  const passed = Object.values(settings.providers).flatMap(({ passEnv = [] }) => passEnv)
  const servers = JSON.stringify(settings.mcpServers).match(/(?<=\$\{(?:env:)?)(?!env:)\w+/g) ?? []
  return [...endpointVariables, ...passed, ...servers, ...FORWARDED_IF_SET.filter(isSet)]
}
