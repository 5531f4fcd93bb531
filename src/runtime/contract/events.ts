import * as z from 'zod'
import { attachment } from './attachment.ts'
import { errorCode } from './errors.ts'
import { fingerprint } from './fingerprint.ts'
import { type AgentId, isAgentId, type MessageId } from './ids.ts'
import { landing, report, settlement, stopReason, usage } from './notice.ts'
import { effort, mode, sandbox } from './settings.ts'
import { toolFilter } from './tool-filter.ts'

/**
 * An older release skips an unknown field, so a change that it must not overlook needs a new event type or word.
 * Release 0.1.0 takes those for damage, and may delete the log, unless a `header` with a higher format comes first.
 * So `formatOf` says what each event needs, and a log's format rises only when one needs it.
 */
export const FORMAT = 2
export const DESCRIPTOR_VERSION = 1

export const agentId = z.custom<AgentId>((id) => typeof id === 'string' && isAgentId(id))
const messageId = z.custom<MessageId>((id) => typeof id === 'string')
const noticeId = z.string()
const files = z.array(attachment).optional()
/** Of a call under its caller's own id: a hash of each argument, by which a repeat is told from another call. */
export const digests = z.record(z.string(), z.string()).optional()
const jsonObject = z.record(z.string(), z.unknown())
export type JsonObject = z.infer<typeof jsonObject>

const header = z.object({
  type: z.literal('header'),
  format: z.literal([1, FORMAT]),
  id: agentId,
  workspace: z.string(),
  /** From the root's child down to the parent. */
  ancestors: z.array(agentId),
  depth: z.int().positive(),
})
export type Header = z.infer<typeof header>

const worktree = z.object({
  /** The user's git directory, which has its branch. */
  repository: z.string(),
  path: z.string(),
  branch: z.string(),
  /** The commit that it starts from. */
  base: z.string(),
  /** Its caller chose `base`. Otherwise that was the parent's commit. */
  isChosen: z.boolean().optional(),
  /** The top of its parent's checkout, where it lands. Absent in logs of 0.1.0. */
  checkout: z.string().optional(),
  /** The worktree whose work it starts from, and whose dependencies it gets. */
  source: z.string().optional(),
})
export type Worktree = z.infer<typeof worktree>

/** A child's own work: the commits up to `tip` that `bases` lack. There are several after it merged another branch. */
const span = z.object({ bases: z.array(z.string()), tip: z.string() })
export type Span = z.infer<typeof span>

/** One file of a diff. A binary one has no `lines`. */
const changedFile = z.object({
  path: z.string(),
  status: z.enum(['added', 'deleted', 'modified', 'renamed']),
  renamedFrom: z.string().optional(),
  /** Present if it changed, as in `['100644', '100755']`. */
  modes: z.tuple([z.string(), z.string()]).optional(),
  lines: z.object({ added: z.number(), deleted: z.number() }).optional(),
})
export type ChangedFile = z.infer<typeof changedFile>

const diff = z.object({ text: z.string(), files: z.array(changedFile) })
export type Diff = z.infer<typeof diff>

/** It is for a step, from whoever called its workflow. The step then answers to that caller, as a child does. */
const skipsWorkflow = z.literal(true).optional()

const descriptor = z.object({
  type: z.literal('descriptor'),
  version: z.literal(DESCRIPTOR_VERSION),
  mode,
  /** A `step` is a child of a workflow. */
  role: z.enum(['workflow', 'step']).optional(),
  label: z.string(),
  provider: z.string(),
  driver: z.string(),
  model: z.string().optional(),
  /** Its named agent fixes the model, so no follow-up may change it. */
  isModelFixed: z.boolean().optional(),
  effort: effort.optional(),
  persona: z.string().optional(),
  /** Those that its agent file has it start with. */
  skills: z.array(z.string()).optional(),
  toolFilter: toolFilter.optional(),
  /** A real path. */
  cwd: z.string(),
  worktree: worktree.optional(),
  /** The last move of its workspace. It is folded in, and never logged here. */
  moved: z.object({ from: z.string(), to: z.string(), firstCwd: z.string() }).optional(),
  check: z.string().optional(),
  /** Present for a fork, unless that has only the finished turns of an agent on the same `inProcess` driver. */
  fork: z
    .object({
      /** Present when it holds a host's conversation: the vendors that have that already. */
      heldBy: z.array(z.string()).optional(),
    })
    .optional(),
  /** What the provider prepared for its driver. */
  data: jsonObject.optional(),
  notes: z.array(z.string()).optional(),
})
export type Descriptor = z.infer<typeof descriptor>

const rights = z.object({
  type: z.literal('rights'),
  source: z.literal('delegation'),
  sandbox,
  maxDepth: z.int().optional(),
  maxSteps: z.int().optional(),
})
export type Rights = z.infer<typeof rights>

/** `metadata` is what a model API wants handed back with the part, such as a reasoning signature. */
const part = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string(), metadata: jsonObject.optional() }),
  z.object({ type: z.literal('reasoning'), text: z.string(), metadata: jsonObject.optional() }),
  z.object({
    type: z.literal('tool-call'),
    id: z.string(),
    name: z.string(),
    /** As the model wrote it, which need not be JSON. */
    input: z.string(),
    /** The `ToolCall.key` that it runs with. Without one, it may have started something that a repeat would start again. */
    key: z.string().optional(),
    metadata: jsonObject.optional(),
  }),
])
export type Part = z.infer<typeof part>

/** What `model` refused before it gave a response, and so is not sent again. */
const refused = z.object({
  /** Positions among the images and PDFs since the last compaction, that one's included. */
  files: z.array(z.int()).optional(),
  /** That of all earlier responses. */
  reasoning: z.boolean().optional(),
})
export type Refused = z.infer<typeof refused>

const assistant = z.object({
  type: z.literal('assistant'),
  parts: z.array(part),
  model: z.string().optional(),
  refused: refused.optional(),
})

const toolResult = z.object({
  type: z.literal('tool-result'),
  id: z.string(),
  name: z.string(),
  text: z.string(),
  isError: z.boolean().optional(),
  files,
  /** The notices that it carried, and the message if it carried an answer. Logging the result marks them read. */
  notices: z.array(noticeId).optional(),
  /** A question with its answer, which compaction keeps word for word. */
  keep: z.string().optional(),
  /** The runtime stopped during the call, and wrote this in place of the program's result. */
  isCutOff: z.boolean().optional(),
})

/** From here on a model is given `summary` in place of what came before. */
const compacted = z.object({
  type: z.literal('compacted'),
  summary: z.string(),
  /** Where `summary` stops repeating the messages that are kept word for word. Absent in logs of 0.1.0. */
  notesAt: z.int().optional(),
  files,
})

/** The loop's own words to its model, in the middle of a turn. */
const nudge = z.object({ type: z.literal('nudge'), text: z.string() })

/** What a turn begins with: unread notices, then a message. Either may be missing. Or a steer in the middle of one. */
const input = z.object({
  type: z.literal('input'),
  text: z.string(),
  /** How much of `text` the notices take. The rest is the message. Default 0. */
  prefaceChars: z.int().optional(),
  files,
  /** It came with a fork's seed, so it was sent to another agent. */
  inherited: z.boolean().optional(),
  /** Its message adds to the task before it, and is no new one. */
  amends: z.boolean().optional(),
  isMidTurn: z.boolean().optional(),
})
export type Input = z.infer<typeof input>

/** The conversation, as a model or a person reads it. */
const entry = z.discriminatedUnion('type', [input, assistant, toolResult, compacted, nudge])
export type Entry = z.infer<typeof entry>

const forkedFrom = z.union([agentId, z.literal('host')])

/** A conversation that a fork can begin with, and the program that had it. */
const forkSource = z.object({
  from: forkedFrom,
  /** It ends with the call that starts the fork. */
  isCaller: z.boolean(),
  provider: z.string(),
  driver: z.string(),
  model: z.string().optional(),
  effort: effort.optional(),
  entries: z.array(entry),
  /** What was left out of a workflow's copy, as a clause. */
  lacks: z.string().optional(),
  native: jsonObject.optional(),
  /** That of an `inProcess` driver. */
  state: jsonObject.optional(),
  /** As in a descriptor. */
  heldBy: z.array(z.string()).optional(),
  notes: z.array(z.string()).optional(),
})
export type ForkSource = z.infer<typeof forkSource>

/** The conversation that called a workflow, or why it cannot be forked. */
const snapshot = z.union([forkSource, z.object({ code: errorCode, detail: z.string() })])
export type Snapshot = z.infer<typeof snapshot>

/** What a driver may log during a turn. */
export const fact = z.discriminatedUnion('type', [
  assistant,
  toolResult,
  compacted,
  nudge,
  /** One model request. `input_tokens` includes the cached ones, and those that were written to the cache. */
  z.object({
    type: z.literal('usage'),
    usage,
    cacheWriteTokens: z.number().optional(),
    /** Default: the one that the turn runs on. */
    model: z.string().optional(),
  }),
  /** Absolute paths. */
  z.object({ type: z.literal('changed'), files: z.array(z.string()) }),
  z.object({ type: z.literal('denied'), what: z.string() }),
  /** Something that the settlement must say. */
  z.object({ type: z.literal('note'), text: z.string() }),
  /** The driver's own means to resume, such as a thread id. The last one counts. */
  z.object({ type: z.literal('state'), state: jsonObject }),
])
export type Fact = z.infer<typeof fact>

const access = z.union([z.object({ write: z.string() }), z.object({ domain: z.string() })])

/** Where a person answered a request for access. */
export const answeredBy = z.enum(['host', 'command', 'dashboard', 'library'])

export const event = z.discriminatedUnion('type', [
  header,
  descriptor,
  rights,
  z.object({
    type: z.literal('seed'),
    from: forkedFrom,
    entries: z.array(entry),
    native: jsonObject.optional(),
  }),
  z.object({
    type: z.literal('message'),
    id: messageId,
    text: z.string(),
    /** What a fork reads before its first message. */
    intro: z.string().optional(),
    /** On whose keys it runs: the server that sent it, or for which its sender works. 0.1.0 logs only the former. */
    server: z.string().optional(),
    fingerprint: fingerprint.optional(),
    digests,
    /** The servers that were gone when it came. Their work goes on with its sender's keys. */
    standsInFor: z.array(z.string()).optional(),
    skipsWorkflow,
    steer: z.boolean().optional(),
    /** The question that was open when it came. */
    answers: noticeId.optional(),
    outputSchema: jsonObject.optional(),
    /** It begins a run of a workflow, and `text` is the script. `name` is that under which the script is saved. */
    workflow: z
      .object({
        name: z.string().optional(),
        args: z.unknown().optional(),
        label: z.string().optional(),
        /** Its caller's, which the user may have changed since an earlier run. */
        sandbox: sandbox.optional(),
        /** Those that the script announces. */
        phases: z.array(z.string()).optional(),
        caller: snapshot.optional(),
      })
      .optional(),
    files,
    /** These hold from this message's turn on. */
    model: z.string().optional(),
    effort: effort.optional(),
  }),
  z.object({
    type: z.literal('turn-started'),
    /** Absent when notices alone began the turn. */
    messageId: messageId.optional(),
    /** In place of `messageId`: a steer or an answer that stays in the inbox until `steered` logs its receipt. */
    offered: messageId.optional(),
    notices: z.array(noticeId).optional(),
    /** Those notices as the model read them. */
    preface: z.string().optional(),
  }),
  /** The message has joined the open turn. */
  z.object({ type: z.literal('steered'), messageId }),
  z.object({ type: z.literal('withdrawn'), messageId }),
  /** Nobody is left who could answer the open question. */
  z.object({ type: z.literal('unanswered') }),
  /** `sandbox` is the one that the child was held to then. */
  z.object({ type: z.literal('access-asked'), id: z.string(), access, reason: z.string(), sandbox }),
  z.object({
    type: z.literal('access-answered'),
    id: z.string(),
    granted: z.boolean(),
    by: answeredBy,
    callId: z.string().optional(),
  }),
  ...fact.options,
  z.object({ type: z.literal('structured'), value: z.unknown() }),
  z.object({
    type: z.literal('turn-ended'),
    stopReason,
    /** Absent when it is the turn's last assistant text. */
    output: z.string().optional(),
    diagnostic: z.string().optional(),
    /** The model that ran, where that is not the one that was asked for. */
    model: z.string().optional(),
  }),
  z.object({ type: z.literal('interrupted'), diagnostic: z.string() }),
  /** The process of the open turn died. With no `blame`, no other turn was at work in it. */
  z.object({ type: z.literal('cut-off'), blame: z.enum(['shared', 'none']).optional() }),
  // A notice is written by the child, `received` by an agent parent, then `delivered` in the child's log.
  z.object({ type: z.literal('reported'), notice: report, wakes: z.boolean() }),
  /** `began` spares whoever wants the activation's length from reading all of it. */
  z.object({ type: z.literal('settled'), notice: settlement, began: z.number().optional() }),
  z.object({
    type: z.literal('received'),
    notice: z.discriminatedUnion('source', [report, settlement]),
    wakes: z.boolean(),
    /** The server for which the child worked. */
    server: z.string().optional(),
  }),
  /** With `server`, to that one alone. */
  z.object({ type: z.literal('delivered'), notices: z.array(noticeId), server: z.string().optional() }),
  z.object({ type: z.literal('read'), notices: z.array(noticeId) }),
  /** `server` takes this child's notices over from those in `from`, or from all. */
  z.object({ type: z.literal('adopted'), server: z.string(), from: z.array(z.string()).optional() }),
  /** `feedback` is what the child reads if the failure goes back to it. */
  z.object({ type: z.literal('checked'), passed: z.boolean(), output: z.string(), feedback: z.string().optional() }),
  z.object({ type: z.literal('committed'), span }),
  /** The folder `from` is now `to`, which makes `workspace` its workspace. */
  z.object({ type: z.literal('moved'), workspace: z.string(), from: z.string(), to: z.string() }),
  // A landing is asked for, may be returned to the child, and is started once nothing stands in its way.
  z.object({
    type: z.literal('landing-asked'),
    id: messageId,
    server: z.string().optional(),
    fingerprint: fingerprint.optional(),
    digests,
    skipsWorkflow,
    how: z.enum(['merge', 'squash', 'discard']),
    message: z.string().optional(),
    resolve: z.boolean(),
    /** The top of the checkout that it lands in, and the folder in which the caller may write. */
    checkout: z.string(),
    writable: z.string(),
  }),
  z.object({
    type: z.literal('landing-returned'),
    /** The parent's commit, which is merged into the worktree before the child's next turn. */
    head: z.string(),
    feedback: z.string(),
    outcome: landing,
  }),
  z.object({
    type: z.literal('landing-started'),
    /** The parent's commit, before it moves to that of `outcome`. */
    from: z.string(),
    outcome: landing,
    /** Kept here, since the branch is about to go. */
    diff,
    /** The worktree holds work that the branch lacks, so it stays. */
    keep: z.boolean(),
  }),
  z.object({ type: z.literal('landing-ended'), outcome: landing }),
  // A script's call is logged when it is asked, and again when the script is given its result.
  z.object({
    type: z.literal('call'),
    key: z.string(),
    kind: z.enum(['start', 'send', 'land', 'glob', 'load']),
    /** The child that answers it, by its next settlement. That of a queued start does not exist yet. */
    agentId: z.string().optional(),
    label: z.string().optional(),
    phase: z.string().optional(),
  }),
  z.object({
    type: z.literal('call-ended'),
    key: z.string(),
    value: z.unknown().optional(),
    error: z.string().optional(),
    /** For those who watch: the step that answered, and why it failed if it did. */
    agentId: z.string().optional(),
    label: z.string().optional(),
    failure: z.string().optional(),
  }),
  /** In place of both, where the result is an earlier run's. */
  z.object({
    type: z.literal('call-reused'),
    key: z.string(),
    agentId: z.string().optional(),
    label: z.string().optional(),
    phase: z.string().optional(),
  }),
  /** A throw that was `caught` has the `key` of the call that it came from, if any. */
  z.object({
    type: z.literal('script-line'),
    kind: z.enum(['phase', 'log', 'caught']),
    text: z.string(),
    key: z.string().optional(),
  }),
])
export type Event = z.infer<typeof event>
export type EventOf<Type extends Event['type']> = Extract<Event, { type: Type }>

/** An event as it stands in a log: `seq` counts from 0 without gaps, `at` is epoch milliseconds. */
export type Logged = Event & { seq: number; at: number }

function hasFiles(each: Event | Entry): boolean {
  return 'files' in each && each.type !== 'changed' && each.files !== undefined
}

/** The oldest format in which a release handles this event rightly. */
export function formatOf(each: Event): Header['format'] {
  // Release 0.1.0 would start it blank, or send a host's conversation anywhere.
  if (each.type === 'descriptor' && each.fork) return 2
  // Release 0.1.0 would deny nothing by a pattern.
  if (each.type === 'descriptor' && each.toolFilter?.deny?.some((name) => name.includes('*'))) return 2
  // Release 0.1.0 would overlook each of these fields, and take a clone for a linked worktree.
  if (each.type === 'descriptor')
    return (each.role ?? each.check ?? each.worktree?.checkout ?? each.effort) === undefined ? 1 : 2
  if (each.type === 'message')
    return (each.files ?? each.model ?? each.effort ?? each.steer ?? each.answers) === undefined ? 1 : 2
  if (each.type === 'reported') return each.notice.question ? 2 : 1
  if (each.type === 'seed') return each.entries.some((one) => one.type === 'nudge' || hasFiles(one)) ? 2 : 1
  return hasFiles(each) ||
    /^(nudge|checked|committed|moved|steered|withdrawn|unanswered|landing-|access-|call|script-)/.test(each.type)
    ? 2
    : 1
}

/** `{}` allows a value and asks for none, since models that must fill in every argument send it for no schema. */
export function asksForValue(schema: JsonObject | undefined): boolean {
  return Object.keys(schema ?? {}).length > 0
}

export function textOf(parts: readonly Part[]): string {
  return parts.map((each) => (each.type === 'text' ? each.text : '')).join('')
}
