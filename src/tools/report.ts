import * as z from 'zod'
import type { Answer } from '../runtime/contract/api.ts'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { abridge, quote } from '../runtime/util/text.ts'
import { defineTool } from './definition.ts'

const KEPT_QUESTION_CHARS = 1000

const ELSEWHERE: Record<Exclude<Answer['comes'], 'here'>, string> = {
  'as-steer': 'Your parent has answered. Its message follows this result.',
  'next-turn': 'Your parent has answered, in a message that begins your next turn. End this turn now to get it.',
  never: 'Your parent cannot answer. Use your own judgement, and say in your final answer what you assumed.',
}

export const report = defineTool({
  name: 'report',
  title: 'Report to the parent',
  description:
    'Only for an agent that was started with subagent: tell your parent an early finding, or ask it a question with wait. It does not end your turn. Your final answer reaches the parent by itself, so do not report it.',
  input: z.object({
    output: z.string().describe('At most 4 MB, and 100 reports in a turn.'),
    wait: z.boolean().optional().describe("Wait for the parent's answer, which is the result."),
  }),
  output: { message_id: z.string(), answer: z.string().optional() },
  readOnly: false,
  takesKey: true,
  repeats: ({ wait }) => wait === true,
  async run({ output, wait, ...rest }, call) {
    allHandled(rest)
    if (wait) call.awaiting([])
    const request = { output, wait: wait || undefined, callId: call.callId }
    const { noticeId: message_id, answer } = await call.service.report(request, call.signal)
    if (!answer)
      return { body: () => ({ text: `Reported to your parent as ${message_id}.`, structured: { message_id } }) }
    if (answer.comes !== 'here') {
      const text = ELSEWHERE[answer.comes]
      return { body: () => ({ text, structured: { message_id, notes: [text] } }) }
    }
    const text = `Your parent answers:\n${answer.text}`
    return {
      carries: {
        messageId: answer.messageId,
        keep: `You asked:\n${quote(abridge(output, KEPT_QUESTION_CHARS))}\n${text}`,
      },
      body: () => ({ text, structured: { message_id, answer: answer.text } }),
    }
  },
})
