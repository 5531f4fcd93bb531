import { defaultProvider } from '../../providers/external.ts'
import { resolveEndpoint } from '../../providers/in-process/models/endpoints.ts'
import { handshake } from '../../providers/in-process/models/handshake.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Provider } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type Bounds, bounded, type Finding, failureOf, isUsable, runCheck, type Verdict, verdictOf } from './check.ts'
import type { Trial } from './plugins.ts'

export interface Checked {
  provider: Provider
  finding: Finding
}

async function shakeHands(provider: Provider, context: Context, signal: AbortSignal): Promise<Verdict> {
  const problem = provider.problem?.(context)
  if (problem) throw new Refusal('NO_PROVIDER', problem)
  if (provider.handshake) return verdictOf(await provider.handshake(context, signal))
  await provider.prepare({ context, cwd: context.workspace, sandbox: context.settings.sandbox, signal })
  return {
    status: 'unverified',
    message: 'It passed the checks of a start, which cannot tell whether you are logged in.',
  }
}

async function checkProvider(
  bounds: Bounds,
  provider: Provider,
  context: Context,
  isWanted: boolean,
): Promise<Checked> {
  const ifSilent = 'Check that its program works in a terminal or that its endpoint is up, or raise --timeout'
  const verdict = await bounded(bounds, ifSilent, (signal) => shakeHands(provider, context, signal)).catch(
    (error): Verdict => {
      if (isWanted) return failureOf(error)
      const isAbsent = error instanceof Refusal && error.code === 'NO_PROVIDER'
      // For a program that the user may never want, the places searched are noise.
      const message = failureOf(error).message.replace(/ Looked in: .*/s, '')
      return { status: isAbsent ? 'info' : 'warning', message }
    },
  )
  return { provider, finding: { check: `provider ${provider.name}`, ...verdict } }
}

function chooseDefault(context: Context, offered: Provider[]): string | Verdict {
  try {
    return defaultProvider(context, offered, undefined)
  } catch (error) {
    return failureOf(error)
  }
}

function judgeDefault(name: string | Verdict, checked: Checked[], { settingsFile }: Context): Verdict {
  if (typeof name !== 'string') return name
  const chosen = checked.find(({ provider }) => provider.name === name)?.finding
  if (chosen && isUsable(chosen)) return { status: chosen.status, message: name }
  const usable = checked.filter(({ finding }) => isUsable(finding)).map(({ provider }) => provider.name)
  const cause = chosen ? `"${name}" cannot be used. Mend it, or set` : `A host can start no provider "${name}". Set`
  const other = usable.length > 0 ? `one of: ${usable.join(', ')}` : 'another'
  return { status: 'failure', message: `${cause} SUBAGENT_PROVIDER, or "provider" in ${settingsFile}, to ${other}.` }
}

export async function checkProviders(bounds: Bounds, trial: Trial): Promise<{ checked: Checked[]; usual: Finding }> {
  const { context } = trial
  const { settings } = context
  // `fork` is `spawn` with a history, and a host has none to give it.
  const all = trial.providers().filter(({ provider, isFromPlugin }) => isFromPlugin || !provider.inheritsParentContext)
  const name = chooseDefault(
    context,
    all.map(({ provider }) => provider),
  )
  const wanted = [
    name,
    settings.model && 'spawn',
    ...Object.keys(settings.providers),
    // An agent with a model of its own needs no default one.
    ...Object.values(settings.agents).map(({ provider, model }) => (model && provider === 'spawn' ? '' : provider)),
  ]
  const checked = await Promise.all(
    all.map(({ provider, isFromPlugin }) =>
      checkProvider(bounds, provider, context, isFromPlugin || wanted.includes(provider.name)),
    ),
  )
  return { checked, usual: { check: 'default provider', ...judgeDefault(name, checked, context) } }
}

/** Those that a call may name. The default model's is the handshake of `spawn`. */
export function checkEndpoints(bounds: Bounds, context: Context): Promise<Finding[]> {
  const { endpoints, model } = context.settings
  const others = Object.keys(endpoints).filter((name) => !model?.startsWith(`${name}/`))
  return Promise.all(
    others.map((name) =>
      runCheck(bounds, { check: `endpoint ${name}`, ifSilent: 'Check that its server is up' }, async (signal) =>
        verdictOf(await handshake({ endpoint: resolveEndpoint(name, context) }, signal)),
      ),
    ),
  )
}
