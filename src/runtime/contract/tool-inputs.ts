// The arguments of the tools that give a child work, and what each asks of the service. A workflow's script takes the same.

import * as z from 'zod'
import { allHandled } from '../util/exhaustive.ts'
import { landOptions, type Request, type StartOptions } from './api.ts'
import { effort as efforts, mode as modes, sandbox as sandboxes } from './settings.ts'

export const subagentInput = z.object({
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
  fork_from: z
    .string()
    .optional()
    .describe('"parent" starts it with a copy of your conversation, and an agent\'s id with that agent\'s.'),
})
export type SubagentInput = z.infer<typeof subagentInput>

/** Work that was meant to be checked must not pass unchecked. */
export const SUBAGENT_KEEPS_BLANK = ['check']

export function startOptionsOf(given: Omit<SubagentInput, 'run_in_background'>): StartOptions {
  const {
    prompt,
    description,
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
  return {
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
}

export const sendMessageInput = z.object({
  agent_id: z.string().describe('One of your own agents (sa_…).'),
  message: z.string().describe('At most 4 MB.'),
  wait: z.boolean().optional().describe('Wait for the answer, as subagent does.'),
  steer: z.boolean().optional().describe('Correct the task at hand: the running turn reads it at its next step.'),
  interrupt: z.boolean().optional().describe('Stop its current turn first. With steer, also skip the queue.'),
  files: z.array(z.string()).optional().describe('Paths to attach, as for subagent.'),
  model: z.string().optional().describe('Change its model from this message on.'),
  effort: efforts.optional().describe('Change how hard it reasons.'),
})

export function sendRequestOf(given: Omit<z.infer<typeof sendMessageInput>, 'wait'>): Omit<Request<'send'>, 'callId'> {
  const { agent_id, message, steer, interrupt, files, model, effort, ...rest } = given
  allHandled(rest)
  return { agentId: agent_id, message, steer: steer || undefined, interrupt, files, model, effort }
}

export const landAgentInput = z.object({
  agent_id: z.string(),
  how: landOptions.shape.how.describe('Default merge. discard deletes the work.'),
  message: z.string().optional().describe('The commit message.'),
  resolve: z.boolean().optional().describe('Have the agent mend a conflict or failed check, then retry.'),
})

export function landRequestOf(given: z.infer<typeof landAgentInput>): Omit<Request<'land'>, 'callId'> {
  const { agent_id, how, message, resolve, ...rest } = given
  allHandled(rest)
  return { agentId: agent_id, how, message, resolve }
}
