import { Refusal } from '../runtime/contract/errors.ts'
import {
  SUBAGENT_KEEPS_BLANK as keepsBlank,
  type SubagentInput,
  startOptionsOf,
  subagentInput as input,
} from '../runtime/contract/tool-inputs.ts'
import { type CallContext, type DraftResult, defineTool, type ToolDefinition } from './definition.ts'
import { finishStart, receiptOutput } from './receipt.ts'

async function run({ run_in_background, ...given }: SubagentInput, call: CallContext): Promise<DraftResult> {
  const { callId, origin } = call
  const receipt = await call.service.start({ callId, origin, ...startOptionsOf(given) }, call.signal)
  return finishStart(receipt, run_in_background, call)
}

export const subagent = defineTool({
  name: 'subagent',
  title: 'Delegate to a subagent',
  description:
    'Hand a self-contained task to a new agent that has its own context and works on the files of this workspace. Use it for searches, reviews and changes whose details would crowd your context, or that can run in parallel. Without fork_from it does not see your conversation, so the prompt must stand alone. Returns its final answer, not its steps. If it takes too long for one call you get status "running", which is no error: call wait_agent. Its id (sa_…) works only with the tools of this server, not with your host\'s own agent tools.',
  input,
  keepsBlank,
  output: receiptOutput,
  readOnly: false,
  takesKey: true,
  showsView: true,
  run,
})

/** A named agent published as a tool of its own. */
export function namedSubagent(toolName: string, agent: string, description: string, isFork: boolean): ToolDefinition {
  const sees = isFork
    ? 'It has a copy of your conversation.'
    : 'It does not see your conversation, so the prompt must stand alone.'
  return defineTool({
    name: toolName,
    title: `Delegate to ${agent}`,
    description: `${description}\nStarts the "${agent}" agent, as subagent does. ${sees}`.trim(),
    input,
    keepsBlank,
    spelledAs: subagent.name,
    advertised: input.pick({ prompt: true, description: true, run_in_background: true }),
    output: receiptOutput,
    readOnly: false,
    takesKey: true,
    showsView: true,
    async run(given, call) {
      if ((given.agent ?? agent) === agent) return run({ ...given, agent }, call)
      throw new Refusal(
        'INVALID_ARGUMENT',
        `${toolName} always starts "${agent}". Use subagent to start "${given.agent}".`,
      )
    },
  })
}
