import * as z from 'zod'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { defineTool } from './definition.ts'

export const interruptAgent = defineTool({
  name: 'interrupt_agent',
  title: 'Interrupt a subagent',
  description:
    'Stop the current turn of one of your agents (sa_…) or of its descendants. Returns at once; a settlement with its partial output follows. It deletes nothing and undoes no edits: waiting messages are parked until the next send_message, and its own children go on unless you set tree.',
  input: z.object({
    agent_id: z.string(),
    tree: z.boolean().optional().describe('Stop its descendants too.'),
  }),
  output: { agent_id: z.string(), accepted: z.boolean() },
  readOnly: false,
  async run({ agent_id, tree, ...rest }, { service }) {
    allHandled(rest)
    const { agentId, wasLive } = await service.interrupt({ agentId: agent_id, tree })
    const text = wasLive
      ? `${agentId} is being stopped. Its settlement will follow.`
      : `${agentId} had already settled, so there was nothing to stop.`
    return { body: () => ({ text, structured: { agent_id: agentId, accepted: true } }) }
  },
})
