import { sdkInstall } from '../../providers/claude-code/install.ts'
import { defaultProvider } from '../../providers/external.ts'
import { resolveEndpoint } from '../../providers/in-process/models/endpoint/endpoints.ts'
import { handshake } from '../../providers/in-process/models/endpoint/handshake.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import { inForm } from '../../runtime/contract/extension-form.ts'
import type { Provider } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { defaultsToClaude, needsSdk } from '../setup/claude-sdk.ts'
import {
  type CheckLimits,
  type CheckResult,
  type Finding,
  failureOf,
  isUsable,
  orRaiseTimeout,
  resultOfHandshake,
  runCheck,
  withTimeout,
} from './check.ts'
import type { ScratchRuntime } from './plugins.ts'

export interface CheckedProvider {
  provider: Provider
  finding: Finding
}

async function tryHandshake(
  provider: Provider,
  context: Context,
  isRequired: boolean,
  signal: AbortSignal,
): Promise<CheckResult> {
  // For a program that the user may never want, the places searched are noise.
  const problem = provider.problem?.(context, { brief: !isRequired })
  if (problem) throw new Refusal('NO_PROVIDER', problem)
  if (provider.handshake) return resultOfHandshake(await provider.handshake(context, signal))
  await provider.prepare({ context, cwd: context.workspace, sandbox: context.settings.sandbox, signal })
  return {
    status: 'unverified',
    message: 'It passed the checks of a start, which cannot tell whether you are logged in.',
  }
}

async function checkProvider(
  limits: CheckLimits,
  provider: Provider,
  context: Context,
  isRequired: boolean,
): Promise<CheckedProvider> {
  const timeoutFix = orRaiseTimeout(limits, 'Check that its program works or that its endpoint is up')
  const result = await withTimeout(limits, timeoutFix, (signal) =>
    tryHandshake(provider, context, isRequired, signal),
  ).catch((error): CheckResult => {
    if (isRequired) return failureOf(error)
    const isAbsent = error instanceof Refusal && error.code === 'NO_PROVIDER'
    // Its fix is a command, for a program that this user has not asked for.
    if (isAbsent && limits.isForHost)
      return { status: 'info', message: 'It is not set up, and no setting relies on it.' }
    return { status: isAbsent ? 'info' : 'warning', message: failureOf(error).message }
  })
  return { provider, finding: { check: `provider ${provider.name}`, ...result } }
}

function chooseDefault(context: Context, offered: Provider[]): string | CheckResult {
  try {
    return defaultProvider(context, offered, undefined)
  } catch (error) {
    return failureOf(error)
  }
}

function checkDefault(
  name: string | CheckResult,
  checked: CheckedProvider[],
  context: Context,
  isForHost = false,
): CheckResult {
  const { settingsFile, dataDir } = context
  const field = inForm(context.env, 'provider')
  if (typeof name !== 'string') return name
  const chosen = checked.find(({ provider }) => provider.name === name)?.finding
  if (chosen && isUsable(chosen)) {
    if (!defaultsToClaude(context) || !needsSdk(context)) return { status: chosen.status, message: name }
    const install = isForHost ? '' : ` To use it, run: ${sdkInstall(dataDir).line}.`
    return {
      status: 'warning',
      message: `${name}, although Claude Code is installed: it lacks the Claude Agent SDK.${install} To keep ${name}, set ${field ?? `"provider" in ${settingsFile}`}.`,
    }
  }
  const usable = checked.filter(({ finding }) => isUsable(finding)).map(({ provider }) => provider.name)
  const cause = chosen ? `"${name}" cannot be used. Mend it, or set` : `A host can start no provider "${name}". Set`
  const other = usable.length > 0 ? `one of: ${usable.join(', ')}` : 'another'
  const setting = field ?? `SUBAGENT_PROVIDER, or "provider" in ${settingsFile},`
  return { status: 'failure', message: `${cause} ${setting} to ${other}.` }
}

export async function checkProviders(
  limits: CheckLimits,
  scratch: ScratchRuntime,
): Promise<{ checked: CheckedProvider[]; defaultFinding: Finding }> {
  const { context } = scratch
  const { settings } = context
  // `fork` is left out: it needs nothing that `spawn` does not.
  const all = scratch
    .providers()
    .filter(({ provider, isFromPlugin }) => isFromPlugin || !provider.inheritsParentContext)
  const name = chooseDefault(
    context,
    all.map(({ provider }) => provider),
  )
  const agents = Object.values(settings.agents)
  // A problem is a failure only for a provider that the settings rely on.
  const isRequired = ({ name: own, driver }: Provider): boolean => {
    if (own === name || own in settings.providers) return true
    if (!driver.inProcess) return agents.some(({ provider }) => provider === own)
    // Our own loop is checked on the default model, which an agent that names its own model does not need.
    return settings.model !== undefined || agents.some(({ provider, model }) => provider === own && !model)
  }
  const checked = await Promise.all(
    all.map(({ provider, isFromPlugin }) =>
      checkProvider(limits, provider, context, isFromPlugin || isRequired(provider)),
    ),
  )
  return {
    checked,
    defaultFinding: { check: 'default provider', ...checkDefault(name, checked, context, limits.isForHost) },
  }
}

/** Checks the endpoints in the settings, except the default model's, which the check of `spawn` covers. */
export function checkEndpoints(limits: CheckLimits, context: Context): Promise<Finding[]> {
  const { endpoints, model } = context.settings
  const others = Object.keys(endpoints).filter((name) => !model?.startsWith(`${name}/`))
  return Promise.all(
    others.map((name) =>
      runCheck(limits, { check: `endpoint ${name}`, timeoutFix: 'Check that its server is up' }, async (signal) =>
        resultOfHandshake(await handshake({ endpoint: resolveEndpoint(name, context) }, signal)),
      ),
    ),
  )
}
