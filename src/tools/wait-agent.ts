import * as z from 'zod'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { listed } from '../runtime/util/text.ts'
import { defineTool } from './definition.ts'

const MOST_NAMED = 5

export const waitAgent = defineTool({
  name: 'wait_agent',
  title: 'Wait for subagents',
  description:
    'Wait until your agents (sa_…) settle or one of them reports, and get their outcomes as notices. One call covers many agents, and returns at once if there is nothing to wait for. A timeout stops nothing: call it again, also when a result has more_notices. With agent_ids it repeats outcomes that you already got.',
  input: z.object({
    agent_ids: z.array(z.string()).optional().describe('Default: all of yours that are working or unread.'),
    until: z.enum(['all', 'any']).optional().describe('Default all.'),
    timeout_seconds: z
      .number()
      .nonnegative()
      .optional()
      .describe('Default and maximum: as long as your host allows. 0 only checks.'),
  }),
  output: {
    running: z.array(z.string()),
    timed_out: z.boolean(),
    more_running: z.number().optional(),
    not_repeated: z.number().optional(),
  },
  readOnly: true,
  async run({ agent_ids, until = 'all', timeout_seconds = Infinity, ...rest }, call) {
    allHandled(rest)
    const named = agent_ids?.length ? agent_ids : undefined
    const seconds = Math.min(timeout_seconds, call.waitSeconds)
    call.awaiting(named ?? [])
    const request = { agentIds: named, until, deadline: Date.now() + seconds * 1000, adopt: true, questions: true }
    const { agentIds, timedOut, others = [] } = await call.service.wait(request, call.signal)
    return {
      about: agentIds,
      again: named !== undefined,
      size: agentIds.length,
      body({ running, size, notRepeated }) {
        const ids = running.slice(0, size).map(({ agentId }) => agentId)
        const hidden = running.length - ids.length
        const timed_out = timedOut && running.length > 0
        const still = `${timed_out ? `After ${seconds} s, still` : 'Still'} running: ${ids.join(', ')}${hidden > 0 ? ` and ${hidden} more` : ''}.`
        const none = agentIds.length > 0 ? 'None of these agents is running any more.' : 'There is nothing to wait for.'
        const left = notRepeated > 0 ? ` To repeat the other ${notRepeated} outcome(s), name fewer agent_ids.` : ''
        const asking = running
          .slice(0, size)
          .flatMap(({ agentId, waitingFor }) => (waitingFor === 'answer' ? [agentId] : []))
        const notes = [
          asking.length > 0 &&
            `Waiting for your answer, by send_message: ${listed(asking, MOST_NAMED)}. read_agent with view "status" repeats a question.`,
          others.length > 0 &&
            `Not waited for, since a window that is now closed started them: ${listed(others, MOST_NAMED)}. Name them in agent_ids to wait for them.`,
        ].filter((note) => note !== false)
        return {
          text: [(running.length > 0 ? still : none) + left, ...notes].join('\n'),
          structured: {
            running: ids,
            timed_out,
            ...(notes.length > 0 && { notes }),
            ...(hidden > 0 && { more_running: hidden }),
            ...(notRepeated > 0 && { not_repeated: notRepeated }),
          },
        }
      },
    }
  },
})
