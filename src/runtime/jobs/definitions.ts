import type { Definition } from '../contract/api.ts'
import { namedModels } from '../contract/named-models.ts'
import type { Context, Settings } from '../contract/settings.ts'
import type { Toolkit } from './toolkit.ts'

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
  { registry, namedAgents }: Toolkit,
  { context }: { context: Context },
): Promise<Definition[]> {
  const providers = registry.providers(context).map((provider): Definition => {
    const problem = provider.problem?.(context)
    return {
      kind: 'provider',
      name: provider.name,
      description: problem ? `Not available: ${problem}` : provider.description,
    }
  })
  const agents = [...(await namedAgents(context))]
  return [
    ...providers,
    ...agents.map(([name, { description }]): Definition => ({ kind: 'agent', name, description })),
    ...modelsOf(context.settings),
  ]
}
