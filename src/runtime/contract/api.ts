import * as z from 'zod'
import type { CostReport, Spent } from './cost.ts'
import type { Delivery } from './delivery.ts'
import { answeredBy, type ChangedFile, digests, type Logged } from './events.ts'
import type { AgentId, MessageId, NoticeId } from './ids.ts'
import type { Notice, Settlement, StopReason } from './notice.ts'
import type { Now } from './now.ts'
import { origin } from './origin.ts'
import type { RunReport, StepCounts } from './run-progress.ts'
import type { Access } from './sandbox.ts'
import { type Context, effort, type Mode, mode, sandbox } from './settings.ts'

export type { ChangedFile }

/** Made by the caller and kept across retries, which makes a retry harmless. */
const callId = z.string().min(1)
export type Digests = NonNullable<z.infer<typeof digests>>
const ids = z.array(z.string())
/** False leaves the child's notices for servers that are gone where they are. Default: the caller takes them over. */
const adopt = z.boolean().optional()
/** Children of the server's other conversations. Their notices are left to those, unless the call names them. */
const leave = ids.optional()

/** The steps of workflows whose work ended before this, in epoch milliseconds, may be left out. */
const stepsSince = z.number().optional()

export const startOptions = z.object({
  prompt: z.string(),
  label: z.string().optional(),
  mode: mode.optional(),
  agent: z.string().optional(),
  provider: z.string().optional(),
  model: z.string().optional(),
  effort: effort.optional(),
  /** Paths of images, PDFs and text to attach to the prompt. */
  files: z.array(z.string()).optional(),
  persona: z.string().optional(),
  tools: z.array(z.string()).optional(),
  denyTools: z.array(z.string()).optional(),
  outputSchema: z.record(z.string(), z.unknown()).optional(),
  cwd: z.string().optional(),
  sandbox: sandbox.optional(),
  /** The greatest depth in the child's tree, counted from the root. */
  maxDepth: z.int().nonnegative().optional(),
  worktree: z.boolean().optional(),
  /** A git ref or an agent's id, from which its worktree starts. */
  base: z.string().optional(),
  /** A command that must succeed before it counts as done. */
  check: z.string().optional(),
  /** The id of one of the caller's children, or `parent` for the caller itself. */
  forkFrom: z.string().optional(),
})
export type StartOptions = z.infer<typeof startOptions>

export const sendOptions = z.object({
  ...startOptions.pick({ model: true, effort: true, files: true }).shape,
  /** It amends the task at hand: it joins the running turn where it can, and otherwise goes ahead of the queue. */
  steer: z.boolean().optional(),
  interrupt: z.boolean().optional(),
})
export type SendOptions = z.infer<typeof sendOptions>

export const landOptions = z.object({
  /** Default `merge`. */
  how: z.enum(['merge', 'squash', 'discard']).optional(),
  message: z.string().optional(),
  /** Hands a conflict or a failed check back to the child, and tries again. */
  resolve: z.boolean().optional(),
})
export type LandOptions = z.infer<typeof landOptions>

export const workflowOptions = z.object({
  script: z.string().optional(),
  /** That of a saved script. */
  name: z.string().optional(),
  /** Any JSON value. */
  args: z.unknown().optional(),
  /** A workflow that has ended. It runs again, by default with the same script and `args`. */
  resumeFrom: z.string().optional(),
  label: z.string().optional(),
})
export type WorkflowOptions = z.infer<typeof workflowOptions>

export const listOrder = z.enum(['oldest', 'newest'])

export const requests = {
  start: startOptions.extend({ callId, digests, origin: origin.optional() }),
  send: sendOptions.extend({
    callId,
    digests,
    agentId: z.string(),
    message: z.string(),
    adopt,
  }),
  workflow: workflowOptions.extend({ callId, digests, adopt, origin: origin.optional() }),
  withdraw: z.object({ agentId: z.string(), messageId: z.string() }),
  /** Accepted like a message: the child is live until the landing ends, and its settlement has `landing`. */
  land: landOptions.extend({ callId, digests, agentId: z.string(), adopt }),
  interrupt: z.object({ agentId: z.string(), tree: z.boolean().optional() }),
  /** With `wait` it is a question, and the reply comes with the answer. */
  report: z.object({ callId, output: z.string(), wait: z.boolean().optional() }),
  /** `everywhere` reaches the data directory's other workspaces too. */
  approvals: z.object({ everywhere: z.boolean().optional() }),
  decide: z.object({
    callId,
    requestId: z.string(),
    granted: z.boolean(),
    by: answeredBy,
    everywhere: z.boolean().optional(),
  }),
  wait: z.object({
    /** Default: the caller's working or unread children. */
    agentIds: ids.optional(),
    until: z.enum(['all', 'any']),
    /** Epoch milliseconds, so that a retry does not wait anew. */
    deadline: z.number().optional(),
    /** Takes over the children of servers that are gone: all of them, or only those in `agentIds`. */
    adopt: z.union([z.boolean(), z.literal('named')]).optional(),
    /** A child that waits for the caller's answer is not waited for. */
    questions: z.boolean().optional(),
    /** For the root: also ends, once for each, on a request for access by one of its server's agents. */
    requests: z.boolean().optional(),
    leave,
  }),
  /** Waits for the settlement that follows a message or a landing, and gives it with the answer to that one. */
  outcome: z.object({ agentId: z.string(), messageId: z.string() }),
  collect: z.object({
    /** Their notices come first, and the reply says which of them still run. */
    about: ids.optional(),
    /** Repeats their last settlements where those were read, since hosts lose results. */
    again: z.boolean().optional(),
    /** Their settlements are left for another call that waits on them. */
    except: ids.optional(),
    leave,
    /** Leaves nothing out and nothing cut. */
    whole: z.boolean().optional(),
  }),
  markRead: z.object({ noticeIds: ids }),
  /** Waits on behalf of the servers that this process started, in any workspace. A later call for it ends this one. */
  wake: z.object({ hostPid: z.int() }),
  /** What those servers have unread now. It has replaced `wake`, which the hook of release 0.1.0 calls. */
  news: z.object({ hostPid: z.int() }),
  list: z.object({
    scope: z.enum(['children', 'descendants']),
    /** Lists below this descendant instead of below the caller. */
    parentId: z.string().optional(),
    /** Includes one-shots that have ended. */
    all: z.boolean().optional(),
    /** Leaves out the steps of workflows, with their descendants. */
    withoutSteps: z.boolean().optional(),
    stepsSince,
    query: z.string().optional(),
    /** Of each family, by creation. Default `oldest`. */
    order: listOrder.optional(),
    /** The last id of the page before. */
    after: z.string().optional(),
    limit: z.int().positive().optional(),
  }),
  definitions: z.object({}),
  read: z.object({
    agentId: z.string(),
    view: z.enum(['answer', 'status', 'transcript', 'diff']),
    offset: z.int().nonnegative(),
    limit: z.int().positive().optional(),
    /** Narrows a diff to the patch of one of its `files`, however large that is. */
    path: z.string().optional(),
  }),
  /** The agents of each waiting call. None stand for the caller's own. */
  progress: z.object({ waits: z.array(ids) }),
  survey: z.object({ stepsSince }),
  /** `days` counts back from today, which it includes. */
  cost: z.object({ days: z.int().positive().max(36_500) }),
  /** `offset` is 0, or the one of the last reply. */
  events: z.object({ agentId: z.string(), offset: z.int().nonnegative() }),
  remove: z.object({
    agentId: z.string(),
    /** What it may take that would otherwise be kept. */
    take: z.partialRecord(z.enum(['running', 'unmerged', 'unread']), z.boolean().optional()),
    dryRun: z.boolean().optional(),
  }),
  /** The workspace at `from` is now at `to`. Both are real paths. */
  reclaim: z.object({
    from: z.string(),
    to: z.string(),
    /** The folder that was renamed, which may lie above the workspace. */
    renaming: z.object({ from: z.string(), to: z.string() }),
    /** With their descendants. Default: all. */
    agentIds: ids.optional(),
    /** That of the folder, where no person has asked for the move. Nothing moves if `from` still has it. */
    identity: z.string().optional(),
  }),
}
export type Method = keyof typeof requests
export type Request<Name extends Method> = z.infer<(typeof requests)[Name]>

/** Arguments that a runtime which lacks them is simply not sent, since it lacks what they are about too. */
export const HINTS: Record<string, string[]> = {
  configure: ['processRights', 'role'],
  start: ['origin'],
  list: ['withoutSteps', 'stepsSince'],
  survey: ['stepsSince'],
  wait: ['questions', 'requests', 'leave'],
  collect: ['leave'],
  send: ['adopt'],
  land: ['adopt'],
}

/** Whether a call gives an agent something to act on. Such a call has an id, so that it is done once. */
export function takesEffect(request: object): boolean {
  return 'callId' in request
}

/** `idle` waits on its children, `ready` can be continued, `done` is a one-shot that has ended. */
export type Status = 'running' | 'idle' | 'ready' | 'done'

export interface Repeated {
  /** For a call with `digests`: the settlement after it, if that has come, or else the agent's open question. */
  again?: Notice
}

export interface Receipt extends Repeated {
  agentId: AgentId
  messageId: MessageId
  status: Status
  mode: Mode
  notes: string[]
  /** For a follow-up, unless the call was a retry. */
  delivery?: Delivery
}

/** How the answer to a question reaches the child. */
export type Answer =
  { comes: 'here'; messageId: MessageId; text: string } | { comes: 'as-steer' | 'next-turn' | 'never' }

/** A child's request for access. `label` and `reason` are a model's text. */
export type OpenRequest = Access & {
  request_id: string
  agent_id: AgentId
  label: string
  reason: string
  /** Only if it is not the caller's. */
  workspace?: string
}

export type WaitingFor = 'answer' | 'approval' | 'model' | 'server'

const AWAITED: Record<WaitingFor, string> = {
  answer: 'an answer',
  approval: 'approval',
  model: 'its model',
  server: 'its server',
}

export type Damage = 'corrupt' | 'unsupported' | 'unavailable'

export type Row =
  | {
      agent_id: string
      label: string
      status: Status
      provider: string
      /** Its last work, in epoch milliseconds. A runtime of release 0.1.0 gives none. */
      updated_at?: number
      has_children: boolean
      waiting_for?: WaitingFor
      stop_reason?: StopReason
      /** Only a workflow has them: those of its latest run. */
      steps?: StepCounts
      parent_id?: string
      depth?: number
    }
  | { agent_id: string; diagnostic: Damage }

export function describeStatus({ status, stop_reason, waiting_for }: Extract<Row, { status: Status }>): string {
  const detail = stop_reason ?? (waiting_for && `waiting for ${AWAITED[waiting_for]}`)
  return detail ? `${status} (${detail})` : status
}

export interface Definition {
  kind: 'provider' | 'agent' | 'model'
  name: string
  description: string
}

export interface TurnSpan {
  started_at: number
  ended_at?: number
  /** As its settlement judged it, once there is one. */
  stop_reason?: StopReason
}

/**
 * One agent's own work over all its activations, without its descendants'. Times are epoch milliseconds.
 * A runtime of release 0.1.0 gives no `mode`, `failures`, `stopped` or `earlier`, and only tokens in `usage`.
 */
export interface Activity {
  created_at: number
  updated_at: number
  mode?: Mode
  model?: string
  branch?: string
  usage: Partial<Spent> & { input_tokens: number; output_tokens: number; cached_input_tokens: number }
  /** The latest ones. */
  turns: TurnSpan[]
  /** All the turns before those. */
  earlier?: { turns: number; worked_ms: number; started_at: number; ended_at: number }
  /** How many of all its turns failed. */
  failures?: number
  /** It was interrupted, and has neither settled nor had a message since. */
  stopped?: true
  workflow?: RunReport
}

export interface Replies {
  /** Every descendant in pre-order. `elsewhere` names the other workspaces that have live agents. */
  survey: {
    workspace: string
    agents: (Row & { activity?: Activity })[]
    elsewhere: string[]
    /** With `stepsSince`: when it began, and how many agents it left out. */
    at?: number
    left_out?: number
  }
  /** What each wait's agents are doing, in one line. Null where none of them is live. */
  progress: { lines: (string | null)[] }
  cost: CostReport
  /** `now` follows on from the last event, so it comes only with the end of a live agent's log. */
  events: { events: Logged[]; offset: number; live: boolean; now?: Now }
  remove: { removed: AgentId[] }
  reclaim: { agentIds: AgentId[] }
  start: Receipt
  send: Receipt
  workflow: Receipt
  land: Repeated & { agentId: AgentId }
  outcome: { settlement: Settlement }
  interrupt: { agentId: AgentId; wasLive: boolean }
  withdraw: { agentId: AgentId }
  report: { noticeId: NoticeId; answer?: Answer }
  approvals: { requests: OpenRequest[] }
  decide: { agentId: AgentId; access: Access }
  /** `others` are working for a server that is gone, and were not waited for. With `asked`, only those requests ended it. */
  wait: { agentIds: string[]; timedOut: boolean; others?: string[]; asked?: string[] }
  /** Marks nothing read. The first `unread` notices are new and the rest repeats; `more` counts new ones left out. */
  collect: {
    notices: Notice[]
    unread: number
    more: number
    running: { agentId: string; status: Status; waitingFor?: WaitingFor }[]
    /** The open requests for access of this server's agents. */
    requests?: OpenRequest[]
    /** What the server itself adds to the result. */
    notes?: string[]
  }
  markRead: null
  /** Each unread notice makes it due once, and stays unread. */
  wake: { due: boolean }
  news: {
    /** `unread` has the ids of notices that wake and of new requests. With `isAwaited`, a call is about to carry them. */
    children: { agentId: AgentId; server: string; isLive: boolean; isAwaited: boolean; unread: string[] }[]
    /** The runtime has just been restarted, and servers are still coming back. */
    isPartial: boolean
  }
  list: { rows: Row[]; more: boolean }
  definitions: Definition[]
  /** `length` is that of the whole text, `stopReason` that of the last settlement. A diff's first page has `files`. */
  read: {
    agentId: AgentId
    text: string
    length: number
    live: boolean
    stopReason?: StopReason
    files?: ChangedFile[]
  }
}

/**
 * The runtime as one caller sees it: the root of a workspace, or an agent. It is async JSON throughout,
 * so it crosses a socket unchanged. A refusal rejects with a `Refusal`.
 */
export type Service = {
  [Name in Method]: (request: Request<Name>, signal?: AbortSignal) => Promise<Replies[Name]>
}

/** One server's link to the runtime, as the root of its workspace. */
export interface Connection {
  service: Service
  /** Applies from the next call, to this server's live children too. */
  configure(context: Context): Promise<void>
  close(): void
}

/** Builds a service from one function that handles every method. */
export function serviceOf(
  call: <Name extends Method>(method: Name, request: Request<Name>, signal?: AbortSignal) => Promise<Replies[Name]>,
): Service {
  const methods = Object.keys(requests) as Method[]
  const entries = methods.map((method) => [
    method,
    (request: never, signal?: AbortSignal) => call(method, request, signal),
  ])
  return Object.fromEntries(entries) as Service
}
