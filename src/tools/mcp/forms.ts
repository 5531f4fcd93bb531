// Shows a form during a tool call, in the way of the client's revision of MCP.
import { randomUUID } from 'node:crypto'
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ElicitRequestFormParams,
  type InputRequiredResult,
  inputRequired,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import type { ToolCall, ToolResult } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import type { Form, FormAnswer, Forms, HostCall } from '../form.ts'

/** Claude Code, Codex and the SDK's client fail a call after ten rounds. One may go to the roots, and one to the result. */
const MAX_FORMS_PER_CALL = 8
/** A host that gives a call up while its form is open does not say so. The oldest makes room. */
const MAX_SUSPENDED = 256
/** The longest that a timer takes. The SDK's default would give a person one minute. */
const NO_TIMEOUT_MS = 2 ** 31 - 1

const FORGOTTEN: ToolResult = {
  text: 'UNAVAILABLE: This server does not know the call that the form belongs to, so the answer was not used. What that call began goes on: do not repeat it. wait_agent waits for it, and asks again.',
  isError: true,
}

/** Before there were modes, the bare capability meant forms. */
const takesForms = z.object({
  elicitation: z
    .object({ form: z.unknown().optional(), url: z.unknown().optional() })
    .refine(({ form, url }) => form !== undefined || url === undefined),
})
const envelopeWithForms = z.object({ [CLIENT_CAPABILITIES_META_KEY]: takesForms })
const response = z.union([
  z.object({ action: z.literal('accept'), content: z.object({ answer: z.string().optional() }).nullish() }),
  z.object({ action: z.literal('decline') }),
])

function paramsOf({ message, choice }: Form): ElicitRequestFormParams {
  if (!choice) return { message, requestedSchema: { type: 'object', properties: {} } }
  const answer = { type: 'string', title: choice.question, description: choice.detail, enum: choice.options } as const
  return { message, requestedSchema: { type: 'object', properties: { answer }, required: ['answer'] } }
}

function answerIn(given: unknown): FormAnswer {
  const { data } = response.safeParse(given)
  if (!data) return 'unanswered'
  return data.action === 'accept' ? { chosen: data.content?.answer } : 'declined'
}

/** An older client takes the form as a request of its own, which may outlast the call. */
function formsByRequest({ mcpReq }: ServerContext): Forms {
  return {
    suspendsCall: false,
    canShow: () => true,
    show: (form, signal) =>
      mcpReq
        .send({ method: 'elicitation/create', params: paramsOf(form) }, { signal, timeout: NO_TIMEOUT_MS })
        .then(answerIn, () => 'unanswered'),
  }
}

type Run = (call: HostCall) => Promise<ToolResult>
export type CallOutcome = ToolResult | InputRequiredResult

/**
 * A client of revision 2026-07-28 gets the form as the result of its call, and repeats the call with the answer. The
 * tool does not run again: its first run is suspended here, under a random name that the client hands back once.
 */
export class HostForms {
  private readonly suspended = new Map<string, (call: ToolCall, answer: FormAnswer) => Promise<CallOutcome>>()

  /** Undefined unless this is the repetition of a call that showed a form. */
  resume({ mcpReq }: ServerContext, call: ToolCall): Promise<CallOutcome> | undefined {
    const name = mcpReq.requestState<string>()
    if (name === undefined) return undefined
    const resume = this.suspended.get(name)
    this.suspended.delete(name)
    return resume?.(call, answerIn(mcpReq.inputResponses?.form)) ?? Promise.resolve(FORGOTTEN)
  }

  /** Runs a call, with forms if its client has them. */
  begin(server: Server, context: ServerContext, call: ToolCall, run: Run): Promise<CallOutcome> {
    if (envelopeWithForms.safeParse(context.mcpReq.envelope).success) return this.runInRounds(call, run)
    const hasForms = takesForms.safeParse(server.getClientCapabilities()).success
    return run(hasForms ? { ...call, forms: formsByRequest(context) } : call)
  }

  private runInRounds(first: ToolCall, run: Run): Promise<CallOutcome> {
    const cancelled = new AbortController()
    let round = { call: first, form: deferred<InputRequiredResult>() }
    let shown = 0

    // Only the request that is being served can cancel the call. On HTTP, each earlier one has closed.
    const serveRound = async (): Promise<CallOutcome> => {
      const { signal } = round.call
      const cancel = (): void => cancelled.abort(signal.reason)
      signal.addEventListener('abort', cancel)
      if (signal.aborted) cancel()
      return Promise.race([result, round.form.promise]).finally(() => signal.removeEventListener('abort', cancel))
    }
    const show = (form: Form): Promise<FormAnswer> =>
      new Promise((answered) => {
        shown++
        const requestState = this.suspend((call, answer) => {
          round = { call, form: deferred() }
          answered(answer)
          return serveRound()
        })
        round.form.resolve(
          inputRequired({ requestState, inputRequests: { form: inputRequired.elicit(paramsOf(form)) } }),
        )
      })
    const result = run({
      ...first,
      signal: cancelled.signal,
      progress: first.progress && ((message) => round.call.progress?.(message)),
      forms: { suspendsCall: true, canShow: () => shown < MAX_FORMS_PER_CALL, show },
    })
    return serveRound()
  }

  private suspend(resume: (call: ToolCall, answer: FormAnswer) => Promise<CallOutcome>): string {
    const name = randomUUID()
    this.suspended.set(name, resume)
    const [oldest] = this.suspended.keys()
    if (oldest && this.suspended.size > MAX_SUSPENDED) this.suspended.delete(oldest)
    return name
  }
}
