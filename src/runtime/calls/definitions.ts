import type { Definition, Replies, Request } from '../contract/api.ts'
import { namedModels } from '../contract/named-models.ts'
import type { Settings } from '../contract/settings.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { allHandled } from '../util/exhaustive.ts'

function modelsOf(settings: Settings): Definition[] {
  const named = namedModels(settings).map((name) => ({
    name,
    description: name === settings.model ? 'The default model.' : 'A model that the settings name.',
  }))
  const others = Object.keys(settings.endpoints).map((endpoint) => ({
    name: `${endpoint}/<id>`,
    description: 'Any model of this endpoint, by its id.',
  }))
  return [...named, ...others].map((model) => ({ kind: 'model', ...model }))
}

export async function definitions(
  { registry, ports }: Core<'registry' | 'ports'>,
  { context }: Caller,
  request: Request<'definitions'>,
): Promise<Replies['definitions']> {
  allHandled(request)
  const providers = registry.providers(context).map((provider): Definition => {
    const problem = provider.problem?.(context)
    return {
      kind: 'provider',
      name: provider.name,
      description: problem ? `Not available: ${problem}` : provider.description,
    }
  })
  const agents = [...(await ports.namedAgents(context))]
  return [
    ...providers,
    ...agents.map(([name, { description }]): Definition => ({ kind: 'agent', name, description })),
    ...modelsOf(context.settings),
  ]
}
