import * as z from 'zod'
import { sendMessageInput, sendRequestOf } from '../runtime/contract/tool-inputs.ts'
import { defineTool } from './definition.ts'
import { awaitOutcome, receiptOnly, receiptOutput } from './receipt.ts'

export const sendMessage = defineTool({
  name: 'send_message',
  title: 'Continue a subagent',
  description:
    'Give a follow-up to an agent that you started with subagent, or answer its question. It keeps its history, also after a restart. The message is saved and runs as a turn of its own after any earlier ones, unless you set steer. Without wait you get only a receipt, and the answer comes with a later result.',
  input: sendMessageInput,
  output: { ...receiptOutput, delivery: z.enum(['steer', 'answer', 'turn']).optional(), ahead: z.number().optional() },
  readOnly: false,
  takesKey: true,
  async run({ wait, ...given }, call) {
    const receipt = await call.service.send({ ...sendRequestOf(given), callId: call.callId }, call.signal)
    return wait ? awaitOutcome(receipt, call) : receiptOnly(receipt)
  },
})
