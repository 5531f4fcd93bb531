import type { Definition, Replies, Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { allHandled } from '../util/exhaustive.ts'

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
  return [...providers, ...agents.map(([name, { description }]): Definition => ({ kind: 'agent', name, description }))]
}
