import * as z from 'zod'
import { effort as efforts } from '../runtime/contract/settings.ts'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { defineTool } from './definition.ts'
import { awaitOutcome, receiptOnly, receiptOutput } from './receipt.ts'

const input = z.object({
  agent_id: z.string().describe('One of your own agents (sa_…).'),
  message: z.string().describe('At most 4 MB.'),
  wait: z.boolean().optional().describe('Wait for the answer, as subagent does.'),
  steer: z.boolean().optional().describe('Correct the task at hand: the running turn reads it at its next step.'),
  interrupt: z.boolean().optional().describe('Stop its current turn first. With steer, also skip the queue.'),
  files: z.array(z.string()).optional().describe('Paths to attach, as for subagent.'),
  model: z.string().optional().describe('Change its model from this message on.'),
  effort: efforts.optional().describe('Change how hard it reasons.'),
})

export const sendMessage = defineTool({
  name: 'send_message',
  title: 'Continue a subagent',
  description:
    'Give a follow-up to an agent that you started with subagent, or answer its question. It keeps its history, also after a restart. The message is saved and runs as a turn of its own after any earlier ones, unless you set steer. Without wait you get only a receipt, and the answer comes with a later result.',
  input,
  output: { ...receiptOutput, delivery: z.enum(['steer', 'answer', 'turn']).optional(), ahead: z.number().optional() },
  readOnly: false,
  takesKey: true,
  async run({ agent_id, message, wait, steer, interrupt, files, model, effort, ...rest }, call) {
    allHandled(rest)
    const request = {
      agentId: agent_id,
      message,
      steer: steer || undefined,
      interrupt,
      files,
      model,
      effort,
      callId: call.callId,
    }
    const receipt = await call.service.send(request, call.signal)
    return wait ? awaitOutcome(receipt, call) : receiptOnly(receipt)
  },
})
