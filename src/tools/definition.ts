import * as z from 'zod'
import type { Replies, Service } from '../runtime/contract/api.ts'
import type { CalledTool } from '../runtime/contract/call-arguments.ts'
import { parseArguments } from '../runtime/contract/errors.ts'
import type { JsonObject } from '../runtime/contract/events.ts'
import type { Notice, Settlement } from '../runtime/contract/notice.ts'
import type { Origin } from '../runtime/contract/origin.ts'
import { jsonSchemaOf, withoutBlanks } from '../runtime/contract/tool-schema.ts'

export interface CallContext {
  service: Service
  signal: AbortSignal
  /** For the one request of this call that gives an agent something to act on. */
  callId: string
  origin?: Origin
  /** Whether an abort of `signal` now is a person's wish to stop the work, not just the end of a wait. */
  cancelStops(): boolean
  /** The longest that a call may wait before its caller would time it out. */
  waitSeconds: number
  /** When that time is up, in epoch milliseconds. */
  deadline: number
  resultChars: number
  /** Says what the call waits for, and keeps these agents' settlements off other calls' results meanwhile. */
  awaiting(agentIds: readonly string[]): void
}

/** A caller's unread notices. `repeats` are settlements that it has read before. */
export type Collected = Omit<Replies['collect'], 'unread'> & { repeats: Notice[] }

export interface ResultBody {
  text: string
  structured: JsonObject
  isError?: boolean
}

/** A tool's own part of its result. The caller's notices are added, and both are cut to fit. */
export interface DraftResult {
  /** Agents whose notices come first. With `again`, settlements that were read are repeated. */
  about?: string[]
  again?: boolean
  /** The agent whose settlement is the call's own result. */
  resultOf?: string
  /** The message that the body has, as the answer to a question. It counts as read with the result. */
  carries?: { messageId: string; keep: string }
  /** For a body that can be cut short: how many rows or characters it has in full. */
  size?: number
  /** `notRepeated` counts the settlements that `again` asked for and that did not fit. */
  body(given: { size: number; running: Collected['running']; result?: Settlement; notRepeated: number }): ResultBody
}

interface Specification<Input> {
  name: string
  title: string
  description: string
  input: z.ZodType<Input>
  /** The arguments that are advertised, where that is fewer than `input` takes. */
  advertised?: z.ZodType
  /** Optional arguments for which a blank is not taken as absent, so that the runtime can refuse it. */
  keepsBlank?: readonly string[]
  /** The tool whose arguments it has, and with them their other spellings. Default: itself. */
  spelledAs?: string
  output: z.ZodRawShape
  readOnly: boolean
  /** Whether a call that a crash cut off can simply be made again. */
  repeats?: (input: JsonObject) => boolean
  /** All that it changes, it changes under `callId`. */
  takesKey?: boolean
  /** In a host with MCP Apps, a call of it shows the agents. */
  showsView?: boolean
  run: (input: Input, call: CallContext) => Promise<DraftResult>
}

export interface ToolDefinition
  extends Pick<
    Specification<JsonObject>,
    'name' | 'title' | 'description' | 'readOnly' | 'repeats' | 'takesKey' | 'showsView' | 'run'
  > {
  /** What to read a call's arguments by, before `run` gets them. */
  accepts: CalledTool
  inputSchema: JsonObject
  outputSchema: JsonObject
}

/** Loose on purpose: the full shape in every schema would cost each host's model over 12 KB. */
export const noticeShape = z.looseObject({
  source: z.enum(['subagent-report', 'subagent-settled']),
  notice_id: z.string(),
  agent_id: z.string(),
  output: z.string(),
})

export function defineTool<Input>({
  input,
  advertised = input,
  keepsBlank = [],
  spelledAs,
  output,
  run,
  ...rest
}: Specification<Input>): ToolDefinition {
  const inputSchema = jsonSchemaOf(advertised)
  const commonFields = {
    notes: z.array(z.string()).optional(),
    notices: z.array(noticeShape),
    more_notices: z.number().optional(),
    approvals: z.array(z.looseObject({ request_id: z.string(), agent_id: z.string() })).optional(),
    more_approvals: z.number().optional(),
    next: z.string().optional(),
  }
  const kept = [inputSchema.required ?? [], keepsBlank].flat()
  return {
    ...rest,
    accepts: {
      name: spelledAs ?? rest.name,
      inputSchema: advertised === input ? inputSchema : jsonSchemaOf(input),
      ignoresBlanks: true,
    },
    inputSchema,
    outputSchema: jsonSchemaOf(z.object({ ...output, ...commonFields })),
    run: (given, call) => run(parseArguments(input, withoutBlanks(given, kept)), call),
  }
}
