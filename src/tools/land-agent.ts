import * as z from 'zod'
import { renderLandingOutcome } from '../runtime/contract/notice-text.ts'
import { landing, landingOutcomeOf } from '../runtime/contract/notice.ts'
import { landAgentInput, landRequestOf } from '../runtime/contract/tool-inputs.ts'
import { isFailedLanding } from '../runtime/contract/verdicts.ts'
import { defineTool, type ResultBody } from './definition.ts'
import { waitForChild } from './receipt.ts'

function stillLanding(agentId: string): ResultBody {
  const reason = `The landing of ${agentId} goes on, so do not ask for it again. wait_agent gets its outcome.`
  return { text: reason, structured: { agent_id: agentId, landed: false, running: true, reason } }
}

export const landAgent = defineTool({
  name: 'land_agent',
  title: "Land a subagent's branch",
  description:
    "Merge the branch of a settled worktree agent into your branch and files, then delete its worktree. The agent's check must pass on the merged result first. A conflict or a failed check changes nothing, and uncommitted work is never overwritten.",
  input: landAgentInput,
  output: {
    agent_id: z.string(),
    ...landing.shape,
    output: z.string().optional(),
    running: z.boolean().optional(),
    truncated: z.boolean().optional(),
  },
  readOnly: false,
  takesKey: true,
  async run(given, call) {
    const { agentId } = await call.service.land({ ...landRequestOf(given), callId: call.callId }, call.signal)
    await waitForChild(agentId, `The landing of ${agentId} has begun, so do not ask for it again`, call)
    return {
      about: [agentId],
      again: true,
      resultOf: agentId,
      body({ result }) {
        if (!result) return stillLanding(agentId)
        const outcome = landingOutcomeOf(result)
        return { text: renderLandingOutcome(outcome), structured: outcome, isError: isFailedLanding(outcome) }
      },
    }
  },
})
