// What a child tells its parent: its reports, and the settlement of each activation.

import * as z from 'zod'

export const stopReason = z.enum(['completed', 'aborted', 'error', 'max-tokens', 'refusal', 'limit'])
export type StopReason = z.infer<typeof stopReason>

/** Being stopped on request is no failure. */
export function isFailure(reason: StopReason | undefined): boolean {
  return reason !== undefined && reason !== 'completed' && reason !== 'aborted'
}

export const usage = z.object({
  input_tokens: z.number(),
  output_tokens: z.number(),
  cached_input_tokens: z.number().optional(),
  /** Absent unless the price of all of it is known. */
  cost_usd: z.number().optional(),
})
export type Usage = z.infer<typeof usage>

/** `input` includes `cached`. */
export function usageOf(input: number, output: number, cached: number): Usage {
  return { input_tokens: input, output_tokens: output, ...(cached > 0 && { cached_input_tokens: cached }) }
}

export const report = z.object({
  source: z.literal('subagent-report'),
  notice_id: z.string(),
  agent_id: z.string(),
  output: z.string(),
  /** The child waits for its parent's next message. */
  question: z.literal(true).optional(),
  /** In place of `question`, if a message answered it before this copy was read. */
  answered: z.literal(true).optional(),
  truncated: z.literal(true).optional(),
})
export type Report = z.infer<typeof report>

const turnOutcome = z.object({
  message_id: z.string(),
  stop_reason: stopReason,
  output: z.string(),
  structured: z.unknown().optional(),
  diagnostic: z.string().optional(),
})
export type TurnOutcome = z.infer<typeof turnOutcome>

export const check = z.object({
  command: z.string(),
  passed: z.boolean(),
  /** How often it ran for the last message. */
  rounds: z.number(),
  /** The end of the last run's output. */
  output: z.string(),
})
export type Check = z.infer<typeof check>

/** How a request to land a child's branch ended. A discard never has `landed`. */
export const landing = z.object({
  landed: z.boolean(),
  discarded: z.literal(true).optional(),
  commit: z.string().optional(),
  /** The parent's branch that took the commit. Absent for a detached HEAD. */
  into: z.string().optional(),
  conflicts: z.array(z.string()).optional(),
  /** On the merged result. */
  check: check.optional(),
  /** Why nothing changed, and the fix. */
  reason: z.string().optional(),
})
export type Landing = z.infer<typeof landing>

/** What became of the calls of a workflow's run that a child answers. */
const runSummary = z.object({
  ran: z.number(),
  /** Those that an earlier run had finished. */
  reused: z.number(),
  /** With the throws that `parallel` and `pipeline` turned into null, and without children that a later call mended. */
  failed: z.number(),
  /** The commonest causes, each with its first few steps. */
  failures: z
    .array(
      z.object({
        cause: z.string(),
        count: z.number(),
        steps: z.array(z.object({ agent_id: z.string().optional(), label: z.string().optional() })),
      }),
    )
    .optional(),
})
export type RunSummary = z.infer<typeof runSummary>

export const settlement = z.object({
  source: z.literal('subagent-settled'),
  notice_id: z.string(),
  agent_id: z.string(),
  label: z.string(),
  ...turnOutcome.omit({ message_id: true }).shape,
  truncated: z.literal(true).optional(),
  earlier_turns: z.array(turnOutcome).optional(),
  parked: z.number().optional(),
  provider: z.string(),
  model: z.string().optional(),
  usage: usage.optional(),
  changed_files: z.array(z.string()).optional(),
  denied: z.array(z.string()).optional(),
  branch: z.string().optional(),
  check: check.optional(),
  landing: landing.optional(),
  workflow: runSummary.optional(),
  /** It only landed, so its outcome and its `check` are those of the settlement before. */
  repeated: z.literal(true).optional(),
  notes: z.array(z.string()).optional(),
})
export type Settlement = z.infer<typeof settlement>

export type Notice = Report | Settlement

export function isSettlement(notice: Notice): notice is Settlement {
  return notice.source === 'subagent-settled'
}

/** What asking for a landing is answered with: its settlement, with an `output` only if the child has said something new. */
export type LandingOutcome = Landing & Pick<Settlement, 'agent_id' | 'notes' | 'truncated'> & { output?: string }

export function landingOutcomeOf({
  agent_id,
  landing: ended,
  output,
  repeated,
  diagnostic,
  notes,
  truncated,
}: Settlement): LandingOutcome {
  const unknown = `${diagnostic ?? 'It settled with no word of the landing.'} read_agent with view "transcript" shows how far the landing got.`
  return {
    agent_id,
    ...(ended ?? { landed: false, reason: unknown }),
    ...(!repeated && output !== '' && { output }),
    ...(notes && { notes }),
    ...(truncated && { truncated }),
  }
}
