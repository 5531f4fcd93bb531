import { randomUUID } from 'node:crypto'
import type { Service, WorkflowOptions } from '../../src/runtime/contract/api.ts'
import type { Settlement } from '../../src/runtime/contract/notice.ts'
import { boot, rootOf } from '../durability/support.ts'
import type { Script } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'

/** Fails what begins with "fail", hangs on "hang", and echoes the rest. */
export const echo: Script = ({ input }) => {
  if (input.startsWith('fail')) return { status: 400, error: 'no such thing' }
  return input.startsWith('hang') ? { text: 'so far', after: 'hang' } : `re: ${input}`
}

export function workflowsOf(service: Service) {
  const begin = async (given: string | WorkflowOptions) =>
    (await service.workflow({ callId: randomUUID(), ...(typeof given === 'string' ? { script: given } : given) }))
      .agentId
  async function settled(id: string) {
    await service.wait({ agentIds: [id], until: 'all', adopt: true })
    const { notices } = await service.collect({ about: [id], again: true, whole: true })
    await service.markRead({ noticeIds: notices.map(({ notice_id }) => notice_id) })
    return notices.findLast(({ agent_id }) => agent_id === id) as Settlement
  }
  return {
    ...rootOf(service),
    begin,
    settled,
    run: async (given: string | WorkflowOptions) => settled(await begin(given)),
  }
}

/** A runtime in this process, and its root. */
export async function stage(options: Parameters<typeof createWorld>[0] = {}) {
  const world = await createWorld({ script: echo, ...options })
  const { runtime, connect } = await boot(world)
  return {
    world,
    runtime,
    ...workflowsOf((await connect()).service),
    anotherHost: async () => workflowsOf((await connect('second')).service),
    /** What the model has been asked since the last look. */
    asked: () => world.model.requests.splice(0).map(({ input }) => input),
  }
}
