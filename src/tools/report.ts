import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { defineTool } from './definition.ts'

export const report = defineTool({
  name: 'report',
  title: 'Report to the parent',
  description:
    'Only for an agent that was started with subagent: tell your parent an early finding or ask it a question. It does not end your turn or wait for a reply, which would come as your next message. Your final answer reaches the parent by itself, so do not report it.',
  input: z.object({ output: z.string().describe('At most 4 MB, and 100 reports in a turn.') }),
  output: { message_id: z.string() },
  readOnly: false,
  async run({ output, ...rest }, { service }) {
    allHandled(rest)
    const { noticeId } = await service.report({ output, callId: randomUUID() })
    return { body: () => ({ text: `Reported to your parent as ${noticeId}.`, structured: { message_id: noticeId } }) }
  },
})
