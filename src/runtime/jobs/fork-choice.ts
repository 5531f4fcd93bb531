// Chooses a start's provider and, for a fork, finds its source. Each can depend on the other.

import type { StartOptions } from '../contract/api.ts'
import { PARENT } from '../contract/conversation.ts'
import type { ForkSource } from '../contract/events.ts'
import type { Origin } from '../contract/origin.ts'
import type { Provider } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import type { Requester, Source, Sources } from './requester.ts'
import { sandboxOf } from './rights.ts'
import { unsupported } from './start-prepare.ts'
import type { Toolkit } from './toolkit.ts'
import { sourceIn } from './fork-snapshot.ts'
import { agentSource, hostSource } from './fork-source.ts'

/** The provider on our own loop for a fork. */
const LOOP = 'fork'

interface Asked extends Requester, Pick<StartOptions, 'provider' | 'forkFrom' | 'model'> {
  /** Its tools are to be filtered. */
  isFiltered: boolean
  origin: Origin | undefined
  sources: Sources
  signal: AbortSignal
}

interface Choice {
  provider: Provider
  source?: ForkSource
  /** The source, where that is one of our agents. */
  agent?: Source
}

async function findSource({ registry }: Toolkit, asked: Asked): Promise<{ source: ForkSource; agent?: Source }> {
  const { forkFrom = PARENT, origin, sources, context, signal } = asked
  const isSelf = forkFrom.trim() === PARENT
  const agent = isSelf ? sources.self() : sources.child(forkFrom)
  if (!agent) return { source: await hostSource(registry, origin, { context, signal }) }
  if (isSelf && agent.session.run) return { source: sourceIn(agent.session.run.message.workflow?.caller, context) }
  // On our loop, the provider `fork` with no `fork_from` takes only the finished turns, as in release 0.1.0.
  const takesOpenTurn =
    asked.forkFrom !== undefined || !registry.driver(agent.session.descriptor.driver, context).inProcess
  const isCaller = isSelf && takesOpenTurn
  return { agent, source: await agentSource(registry, agent, { isCaller, origin, context, signal }) }
}

/** The source's own program needs no key and no translation, and its vendor has the conversation already. */
function ownProgram({ registry }: Toolkit, source: ForkSource, asked: Asked): Provider | undefined {
  const { context, model, isFiltered, agent } = asked
  const own = registry.providers(context).find(({ name }) => name === source.provider)
  if (!own || own.driver.name !== source.driver || own.driver.inProcess || !own.driver.forks) return undefined
  if (model !== undefined && !own.knowsModel?.(model, context)) {
    if (model.includes('/') || registry.provider(LOOP, context).knowsModel?.(model, context)) return undefined
  }
  // With no model for our loop either, its own refusal has the better fix.
  if (context.settings.model === undefined) return own
  if (isFiltered && !own.capabilities.toolFilter) return undefined
  return own.problem?.(context, { brief: true, parentSandbox: agent && sandboxOf(asked) }) ? undefined : own
}

export async function chooseProvider(toolkit: Toolkit, asked: Asked): Promise<Choice> {
  const { registry, defaultProvider } = toolkit
  const { context, agent: parent, forkFrom, model } = asked
  const usual = (): string => defaultProvider(context, registry.providers(context), model ?? parent?.descriptor.model)
  const name = asked.provider ?? (forkFrom === undefined ? usual() : undefined)
  const provider = registry.provider(name ?? LOOP, context)
  if (forkFrom === undefined && !provider.inheritsParentContext) return { provider }
  if (!provider.driver.inProcess && !provider.driver.forks) throw unsupported(provider, 'fork_from')
  const found = await findSource(toolkit, asked)
  const loopHasModel =
    context.settings.model !== undefined ||
    [model, parent?.descriptor.model].some((each) => each !== undefined && provider.knowsModel?.(each, context))
  const isOpen = name === undefined || (name === LOOP && !loopHasModel)
  return { ...found, provider: (isOpen && ownProgram(toolkit, found.source, asked)) || provider }
}

/** The source's model, where it means something to this provider. */
export function modelOf(source: ForkSource | undefined, provider: Provider, context: Context): string | undefined {
  if (source?.model === undefined || source.driver !== provider.driver.name) return undefined
  const isKnown = provider.driver.inProcess || source.provider === provider.name
  return isKnown || provider.knowsModel?.(source.model, context) ? source.model : undefined
}
