import * as z from 'zod'
import type { Request } from '../runtime/contract/api.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { effort as efforts, mode as modes, sandbox as sandboxes } from '../runtime/contract/settings.ts'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { type CallContext, type DraftResult, defineTool, type ToolDefinition } from './definition.ts'
import { awaitOutcome, receiptOnly, receiptOutput } from './receipt.ts'

const input = z.object({
  prompt: z.string().describe('The whole task, with paths, constraints and the form of answer you want. At most 4 MB.'),
  description: z.string().optional().describe('A label of a few words.'),
  run_in_background: z
    .boolean()
    .optional()
    .describe('Return the id at once. Use it to run several agents in parallel, then call wait_agent.'),
  mode: modes.optional().describe('Default continuable. A one-shot agent takes no follow-up.'),
  agent: z.string().optional().describe('A named agent. list_agents with scope "definitions" describes all.'),
  provider: z.string().optional().describe('What runs it, from the same list. Usually leave it out.'),
  model: z
    .string()
    .optional()
    .describe('"endpoint/model id", or the provider\'s own model name. Usually leave it out.'),
  effort: efforts.optional().describe('How hard its model reasons.'),
  files: z.array(z.string()).optional().describe('Paths of images, PDFs or text files to attach, up to 20 MB.'),
  persona: z.string().optional().describe('Extra system instructions for this agent alone.'),
  tools: z
    .array(z.string())
    .optional()
    .describe('Allow only these tools, e.g. read_file, grep, glob, edit_file, write_file, shell, subagent.'),
  deny_tools: z.array(z.string()).optional().describe('Withhold these tools.'),
  output_schema: z
    .looseObject({})
    .optional()
    .describe(
      'A JSON Schema of type object (at most 64 KB, 32 levels). The validated value comes back as "structured".',
    ),
  cwd: z.string().optional().describe('Its working folder, inside the workspace.'),
  sandbox: sandboxes.optional().describe("Usually leave it out. More than the user's settings allow is refused."),
  worktree: z
    .boolean()
    .optional()
    .describe('Work on a git branch of its own, so that parallel edits do not collide. land_agent merges it.'),
  base: z
    .string()
    .optional()
    .describe("Start its worktree from this git ref, or from an agent's id to review or extend that work."),
  check: z
    .string()
    .optional()
    .describe('A command that must pass before it is done, e.g. "npm test". It is given each failure to mend.'),
  fork_from: z.string().optional().describe('The id of one of your agents: start with a copy of its finished turns.'),
})
type Input = z.infer<typeof input>

/** Work that was meant to be checked must not pass unchecked. */
const keepsBlank = ['check']

async function run(given: Input, call: CallContext): Promise<DraftResult> {
  const {
    prompt,
    description,
    run_in_background,
    mode,
    agent,
    provider,
    model,
    effort,
    files,
    persona,
    tools,
    deny_tools,
    output_schema,
    cwd,
    sandbox,
    worktree,
    base,
    check,
    fork_from,
    ...rest
  } = given
  allHandled(rest)
  const request: Request<'start'> = {
    callId: call.callId,
    prompt,
    label: description,
    mode,
    agent,
    provider,
    model,
    effort,
    files,
    persona,
    tools,
    denyTools: deny_tools,
    outputSchema: output_schema,
    cwd,
    sandbox,
    worktree,
    base,
    check,
    forkFrom: fork_from,
  }
  const receipt = await call.service.start(request, call.signal)
  if (run_in_background) return receiptOnly(receipt)
  try {
    return await awaitOutcome(receipt, call)
  } finally {
    // A person who presses Esc wants the work stopped. A child that is interrupted leaves its own children running.
    if (call.signal.aborted && call.cancelStops()) await call.service.interrupt({ agentId: receipt.agentId })
  }
}

export const subagent = defineTool({
  name: 'subagent',
  title: 'Delegate to a subagent',
  description:
    'Hand a self-contained task to a new agent that has its own context and works on the files of this workspace. Use it for searches, reviews and changes whose details would crowd your context, or that can run in parallel. The agent does not see your conversation, so the prompt must stand alone. Returns its final answer, not its steps. If it takes too long for one call you get status "running", which is no error: call wait_agent. Its id (sa_…) works only with the tools of this server, not with your host\'s own agent tools.',
  input,
  keepsBlank,
  output: receiptOutput,
  readOnly: false,
  takesKey: true,
  run,
})

/** A named agent published as a tool of its own. */
export function namedSubagent(toolName: string, agent: string, description: string): ToolDefinition {
  return defineTool({
    name: toolName,
    title: `Delegate to ${agent}`,
    description:
      `${description}\nStarts the "${agent}" agent, as subagent does. It does not see your conversation, so the prompt must stand alone.`.trim(),
    input,
    keepsBlank,
    spelledAs: subagent.name,
    advertised: input.pick({ prompt: true, description: true, run_in_background: true }),
    output: receiptOutput,
    readOnly: false,
    takesKey: true,
    async run(given, call) {
      if ((given.agent ?? agent) === agent) return run({ ...given, agent }, call)
      throw new Refusal(
        'INVALID_ARGUMENT',
        `${toolName} always starts "${agent}". Use subagent to start "${given.agent}".`,
      )
    },
  })
}
