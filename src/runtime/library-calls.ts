// The members of the library that need only the service, and so work in any process.

import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import {
  type Digests,
  type LandOptions,
  landOptions,
  type OpenRequest,
  type Receipt,
  type Row,
  type SendOptions,
  type Service,
  type StartOptions,
  sendOptions,
  startOptions,
  type WorkflowOptions,
  workflowOptions,
} from './contract/api.ts'
import { parseArguments } from './contract/errors.ts'
import { type AgentId, type MessageId, messageIdFor, shortHash } from './contract/ids.ts'
import { isSettlement, type LandingOutcome, landingOutcomeOf, type Notice, type Settlement } from './contract/notice.ts'
import type { Mode } from './contract/settings.ts'
import { type CallOptions, type WaitOptions, Waits } from './library-waits.ts'
import { ifPossible } from './util/if-possible.ts'
import { sortedJson } from './util/sorted-json.ts'

export interface OwnId {
  /**
   * Any text. A later call with the same, from any process, does nothing and gets this one's outcome, and the next `wait`
   * gives its settlement or open question again. Other arguments are refused, but files' contents are not compared. That
   * of a follow-up, a landing or a `resumeFrom` need only be unique for its agent.
   */
  callId?: string
}

export type Start = Omit<StartOptions, 'mode'> & OwnId & CallOptions

export type Workflow = WorkflowOptions & OwnId & CallOptions

export interface Run {
  id: AgentId
  /** Resolves however the child ends. */
  result: Promise<Settlement>
  /** Aborts the child if it still runs, and resolves when it and its tree are quiet. May be repeated. */
  dispose(): Promise<void>
}

/** `Absent` names the options that this runtime does not take. */
export interface Calls<Absent extends keyof CallOptions = never> {
  /** Starts a one-shot child. Its signal cancels it at any time. */
  start(request: Omit<Start, Absent>): Promise<Run>
  /** Runs a script, whose value is the result's `structured`. Its signal cancels it at any time. */
  workflow(request: Omit<Workflow, Absent>): Promise<Run>
  /** Resolves when the first message is on disk. Its signal counts only until then. */
  startContinuable(request: Omit<Start, Absent>): Promise<{ id: AgentId; messageId: MessageId }>
  /** Resolves once it is accepted. `delivery` has, in `as` and `ahead`, the `delivery` and `ahead` of `send_message`. */
  followup(
    id: string,
    message: string,
    options?: SendOptions & OwnId & Omit<CallOptions, Absent>,
  ): Promise<Pick<Receipt, 'messageId' | 'delivery'>>
  /** Waits for the settlement after that message, and gives it with that message's answer. Its signal ends only the wait. */
  outcome(id: string, messageId: string, options?: Pick<CallOptions, 'signal'>): Promise<Settlement>
  /** Takes back a message that is queued or parked. */
  withdraw(id: string, messageId: string, options?: Omit<CallOptions, 'signal' | Absent>): Promise<void>
  interrupt(id: string, options?: Omit<CallOptions, 'signal' | Absent> & { tree?: boolean }): Promise<void>
  /** Lands or discards a settled child's branch. Resolves however that ends. Its signal ends only the wait. */
  land(id: string, options?: LandOptions & OwnId & Omit<CallOptions, Absent>): Promise<LandingOutcome>
  /** Waits until the agents have settled or a waking report comes. Returns the notices, whole, and marks them read. */
  wait(ids?: string[], options?: Omit<WaitOptions, Absent>): Promise<Notice[]>
  /** The workspace's open requests for access. */
  approvals(): Promise<OpenRequest[]>
  /** Passes on a person's answer. Rejects if the request is unknown, answered or closed. */
  approve(requestId: string): Promise<void>
  deny(requestId: string): Promise<void>
  listChildren(parent?: string): Promise<Row[]>
  listDescendants(parent?: string): Promise<Row[]>
}

export interface Reach {
  /** For a program's call: as that live agent, or as the root. */
  serviceAs(agent: string | undefined): Service
  /** For following what a call has begun, which must not fail because the settings were broken since. */
  root(): Service
  /** The runtime is another process's: it may be of an older release, and hosts come back to it for their notices. */
  isShared: boolean
}

/** A `Map` or a `BigInt` would reach the script as something else, or not at all. */
function isJson(value: unknown): boolean {
  const isPlain = (each: unknown): boolean =>
    typeof each === 'object'
      ? each === null || Array.isArray(each) || Object.prototype.toString.call(each) === '[object Object]'
      : typeof each !== 'function' && typeof each !== 'symbol' && (typeof each !== 'number' || Number.isFinite(each))
  const check = (_: string, each: unknown): unknown => {
    if (isPlain(each)) return each
    throw new TypeError('not JSON')
  }
  return ifPossible(() => JSON.stringify([value], check)) !== undefined
}

// Callers may be plain JavaScript, and a misspelt `denyTools` that passed unseen would widen a child's rights.
const ownId = { callId: z.string().regex(/\S/, 'is blank').optional() }
const startShape = startOptions.omit({ mode: true }).extend(ownId).strict()
const sendShape = sendOptions.extend(ownId)
const workflowShape = workflowOptions
  .extend({ ...ownId, args: z.unknown().refine(isJson, 'must be plain JSON').optional() })
  .strict()
const landShape = landOptions.extend(ownId).strict()

function refuseOthers(options: object): void {
  parseArguments(z.strictObject({}), options)
}

/** Later releases compare with what this one logged, so what is hashed, and how, is part of the log's format. */
function identify(callId: string | undefined, content: object): { callId: string; digests?: Digests } {
  if (callId === undefined) return { callId: randomUUID() }
  const given = Object.entries(content).filter(([, value]) => value !== undefined)
  const digests = given.map(([name, value]) => [name, shortHash(sortedJson(value))])
  return { callId, digests: Object.fromEntries(digests) }
}

export function callsOver(reach: Reach): Calls {
  const serviceAs = (agent: string | undefined): Service => reach.serviceAs(agent)
  const waits = new Waits(serviceAs, !reach.isShared)
  // In the runtime's own process, release 0.1.0 let a program pass any option to `followup`, `interrupt` and `wait`.
  const isStrict = reach.isShared

  async function outcomeOf(
    agentId: string,
    messageId: string,
    { parent, signal }: CallOptions,
    asked = reach.root(),
  ): Promise<Settlement> {
    const { settlement } = await asked.outcome({ agentId, messageId }, signal)
    if (parent !== undefined) return settlement
    // A notice that stays unread is no reason to withhold it.
    await reach
      .root()
      .markRead({ noticeIds: [settlement.notice_id] })
      .catch(() => {})
    waits.heard(settlement)
    return settlement
  }

  function begin({ parent, signal, ...given }: Start, mode: Mode): Promise<Receipt> {
    const { callId, ...options } = parseArguments(startShape, given)
    const isOneShot = mode === 'one-shot'
    // A runtime that could not give the result then refuses the start.
    const own = callId ?? (isOneShot && reach.isShared ? randomUUID() : undefined)
    const id = identify(own, { method: isOneShot ? 'start' : 'startContinuable', ...options })
    return serviceAs(parent).start({ ...options, mode, ...id }, signal)
  }

  function runOf({ agentId, messageId, again }: Receipt, { parent, signal }: CallOptions): Run {
    // By now the agent may have other work, which is not this run's to stop.
    let hasEnded = again !== undefined && isSettlement(again)
    const abort = (): void => {
      if (!hasEnded)
        reach
          .root()
          .interrupt({ agentId })
          .catch(() => {})
    }
    signal?.addEventListener('abort', abort)
    if (signal?.aborted) abort()
    const result = outcomeOf(agentId, messageId, { parent })
    const quiet = result
      .then(() => void (hasEnded = true))
      .catch(() => {})
      .finally(() => signal?.removeEventListener('abort', abort))
    return { id: agentId, result, dispose: () => (abort(), quiet) }
  }

  async function decide(requestId: string, granted: boolean): Promise<void> {
    await serviceAs(undefined).decide({ requestId, granted, by: 'library', callId: randomUUID() })
  }

  const rows = async (scope: 'children' | 'descendants', parentId: string | undefined): Promise<Row[]> =>
    (await serviceAs(undefined).list({ scope, parentId, all: true })).rows

  return {
    start: async (request) => runOf(await begin(request, 'one-shot'), request),
    async workflow({ parent, signal, ...given }) {
      const { callId, ...options } = parseArguments(workflowShape, given)
      const id = identify(callId, { method: 'workflow', ...options })
      // As the log will have it, whatever the program does to it later.
      const args: unknown = options.args === undefined ? undefined : JSON.parse(JSON.stringify(options.args))
      return runOf(await serviceAs(parent).workflow({ ...options, args, ...id }, signal), { parent, signal })
    },
    async startContinuable(request) {
      const receipt = await begin(request, 'continuable')
      if (request.parent === undefined) waits.expect(receipt, request.callId !== undefined)
      return { id: receipt.agentId, messageId: receipt.messageId }
    },
    async followup(agentId, message, { parent, signal, ...given } = {}) {
      const { callId, ...options } = parseArguments(isStrict ? sendShape.strict() : sendShape, given)
      const id = identify(callId, { method: 'followup', message, ...options })
      const receipt = await serviceAs(parent).send({ ...options, agentId, message, ...id }, signal)
      if (parent === undefined) waits.expect(receipt, callId !== undefined)
      return { messageId: receipt.messageId, delivery: receipt.delivery }
    },
    async outcome(agentId, messageId, { signal, ...others } = {}) {
      refuseOthers(others)
      return outcomeOf(agentId, messageId, { signal }, serviceAs(undefined))
    },
    async withdraw(agentId, messageId, { parent, ...others } = {}) {
      refuseOthers(others)
      await serviceAs(parent).withdraw({ agentId, messageId })
    },
    async interrupt(agentId, { parent, tree, ...others } = {}) {
      if (isStrict) refuseOthers(others)
      await serviceAs(parent).interrupt({ agentId, tree })
    },
    async land(child, { parent, signal, ...given } = {}) {
      const { callId, ...options } = parseArguments(landShape, given)
      const id = identify(callId, { method: 'land', ...options })
      const { agentId } = await serviceAs(parent).land({ ...options, agentId: child, ...id }, signal)
      return landingOutcomeOf(await outcomeOf(agentId, messageIdFor(id.callId), { parent, signal }))
    },
    async wait(ids, { parent, signal, until, onRequest, ...others } = {}) {
      if (isStrict) refuseOthers(others)
      return waits.wait(ids, { parent, signal, until, onRequest })
    },
    approvals: async () => (await serviceAs(undefined).approvals({})).requests,
    approve: (requestId) => decide(requestId, true),
    deny: (requestId) => decide(requestId, false),
    listChildren: (parent) => rows('children', parent),
    listDescendants: (parent) => rows('descendants', parent),
  }
}
