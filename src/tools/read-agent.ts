import * as z from 'zod'
import { stopReason as stopReasons } from '../runtime/contract/notice.ts'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { head, quote } from '../runtime/util/text.ts'
import { nextPage, offsetOf } from './cursor.ts'
import { defineTool } from './definition.ts'

export const readAgent = defineTool({
  name: 'read_agent',
  title: "Read a subagent's work",
  description:
    'Read, page by page, the work of one of your agents (sa_…) or of its descendants. Use it when a result was truncated or lost. It does not wait for the agent or wake it.',
  input: z.object({
    agent_id: z.string(),
    view: z
      .enum(['answer', 'status', 'transcript', 'diff'])
      .optional()
      .describe(
        'answer (default): its last outcome in full. status: what it is doing now, its last steps, time and cost. transcript: every message, tool call and report. diff: the changes in its worktree.',
      ),
    cursor: z.string().optional().describe('The next_cursor of the page before.'),
  }),
  output: {
    agent_id: z.string(),
    text: z.string(),
    running: z.boolean(),
    stop_reason: stopReasons.optional(),
    next_cursor: z.string().optional(),
  },
  readOnly: true,
  async run({ agent_id, view = 'answer', cursor, ...rest }, { service, resultChars }) {
    allHandled(rest)
    const offset = offsetOf(cursor)
    const page = await service.read({ agentId: agent_id, view, offset, limit: resultChars })
    const { agentId, live, stopReason } = page
    const state = { running: live, ...(stopReason && { stop_reason: stopReason }) }
    // It is short, has its own heading, and quotes what the child wrote.
    if (view === 'status')
      return { body: () => ({ text: page.text, structured: { agent_id: agentId, text: page.text, ...state } }) }
    const ended = stopReason === undefined ? 'it has no outcome yet' : `last outcome: ${stopReason}`
    return {
      size: page.text.length,
      body({ size }) {
        // One character may take two units.
        const text = head(page.text, Math.max(size, 2))
        const end = offset + text.length
        const more = nextPage(end < page.length ? String(end) : undefined)
        return {
          text: [
            `The ${view} of ${agentId} (${live ? 'running now; ' : ''}${ended}):`,
            quote(text),
            ...more.lines,
          ].join('\n'),
          structured: { agent_id: agentId, text, ...state, ...more.field },
        }
      },
    }
  },
})
