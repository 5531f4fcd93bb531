// Lists the drivers that run an external program, and picks the provider for a call that names none.

import { Refusal } from '../runtime/contract/errors.ts'
import { EXAMPLE_MODEL } from '../runtime/contract/example-model.ts'
import { inForm } from '../runtime/contract/extension-form.ts'
import type { ChildToolServer, Provider, ProviderKind } from '../runtime/contract/provider.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { acpKind } from './acp/kind.ts'
import { claudeCodeKind } from './claude-code/kind.ts'
import { codexKind } from './codex/kind.ts'
import { dshKind } from './dsh-sdk/kind.ts'
import { hasOnlyCodexLogin } from './logins.ts'

const KINDS: ((toolServer: ChildToolServer) => ProviderKind)[] = [claudeCodeKind, codexKind, acpKind, dshKind]

/** The providers that run on a login which the user already has, in the order of preference. */
const LOGIN_PROVIDERS = ['claude-code', 'codex']

export function externalKinds(toolServer: ChildToolServer): ProviderKind[] {
  return KINDS.map((kind) => kind(toolServer))
}

/** An API key is never spent merely because it is in the environment: `spawn` needs a model that the user chose. */
export function defaultProvider(context: Context, offered: Provider[], model: string | undefined): string {
  const { settings, settingsFile } = context
  if (settings.provider !== undefined) return settings.provider
  const onEndpoint = Object.keys(settings.endpoints).some((endpoint) => model?.startsWith(`${endpoint}/`))
  if (settings.model !== undefined || onEndpoint) return 'spawn'
  const preferred = hasOnlyCodexLogin(context) ? LOGIN_PROVIDERS.toReversed() : LOGIN_PROVIDERS
  const usable = preferred.find((name) => offered.some((each) => each.name === name && !each.problem?.(context)))
  if (usable) return usable
  const field = inForm(context.env, 'model')
  const fix = field
    ? `Set ${field} to endpoint/model id, such as ${EXAMPLE_MODEL}, and give its API key there`
    : `Set SUBAGENT_MODEL, or "model" in ${settingsFile}, to endpoint/model id, such as ${EXAMPLE_MODEL}`
  const lister = context.role === 'command' ? '"subagent-mcp doctor"' : 'list_agents with scope "definitions"'
  throw new Refusal(
    'NO_PROVIDER',
    `No model is set, and neither Claude Code nor Codex can be used. ${fix}; or install one of the two and log in. ${lister} says what each provider lacks.`,
  )
}
