import type { Service } from './api.ts'
import type { Attachment } from './attachment.ts'
import type { Forks, HostReader, Seed } from './conversation.ts'
import type { PriceSource } from './cost.ts'
import type { Descriptor, Entry, Fact, JsonObject } from './events.ts'
import type { AgentId, MessageId } from './ids.ts'
import type { StopReason } from './notice.ts'
import type { Origin } from './origin.ts'
import type { Resumption } from './resumption.ts'
import type { Access, Grants } from './sandbox.ts'
import type { Context, Effort, ProviderSettings, Sandbox } from './settings.ts'
import type { ToolFilter } from './tool-filter.ts'
import type { RunPort } from './workflow.ts'

/** The start options that a provider honours. A request for any other is refused before `prepare`. */
export interface Capabilities {
  outputSchema?: boolean
  /** Its children delegate only through our tools, so a numeric depth cap holds. */
  depthLimit?: boolean
  toolFilter?: boolean
  persona?: boolean
  model?: boolean
  effort?: boolean
  /** It gives a child the descriptor's `skills`. Only agent files name any, so a lack of this is noted, not refused. */
  skills?: boolean
}

export interface Delegation {
  context: Context
  /** For a child with a worktree, the folder that this will be a copy of. */
  cwd: string
  /** The runtime cannot confine a back end: refuse one that yours cannot enforce. */
  sandbox: Sandbox
  /** Absent when the root delegates. */
  parentSandbox?: Sandbox
  /** As the call or the named agent gave it. */
  model?: string
  /** The model of the parent or of the fork's source, where that runs on the same driver. */
  inheritedModel?: string
  /** Only that of a fork's source, for a driver whose programs do not share their models' names. */
  sourceModel?: string
  /** It will begin with a history. */
  isFork?: boolean
  effort?: Effort
  persona?: string
  toolFilter?: ToolFilter
  /** Aborts when the caller cancels. */
  signal: AbortSignal
}

/** Goes into the descriptor, so it is plain data and holds no secret. */
export interface Prepared {
  model?: string
  data?: JsonObject
  notes?: string[]
}

/** What a handshake found. `unverified` where it cannot tell whether the user's login or key is there, or the model. */
export type Handshake = string | { unverified: string }

/** A named way to start a child. It is not needed again once the child exists. */
export interface Provider {
  name: string
  description: string
  driver: Driver
  capabilities: Capabilities
  /** Its children begin with their parent's history. Says nothing of tools or rights. */
  inheritsParentContext?: boolean
  /** The tools that a filter may name, besides ours. */
  toolNames?(context: Context): string[]
  /** Whether a model that an agent file names means something here. If not, the default is used. */
  knowsModel?(model: string, context: Context): boolean
  /**
   * Why it cannot be used at all, or by an agent in `parentSandbox`, and the fix. Quick: it starts no program. `brief`
   * asks for no detail.
   */
  problem?(context: Context, options?: { brief?: boolean; parentSandbox?: Sandbox }): string | undefined
  /** For `doctor`: talks to the back end and spends no tokens. Throws the cause and the fix. Leaves nothing running. */
  handshake?(context: Context, signal: AbortSignal): Promise<Handshake>
  /** Checks a one-shot start, and throws a `Refusal` if it cannot work. Starts nothing. */
  prepare(delegation: Delegation): Prepared | Promise<Prepared>
  /** The same for a child that takes follow-ups. Without it every child is one-shot. */
  prepareContinuable?(delegation: Delegation): Prepared | Promise<Prepared>
  /** For a provider whose back end must be asked whether it can continue a child. */
  canContinue?(delegation: Delegation): Promise<boolean>
}

/** Makes providers from the `providers` of a connection's settings. */
export interface ProviderKind {
  driver: Driver
  /** The providers that it offers with no settings. An entry of the same name is laid over one. */
  presets: Record<string, ProviderSettings>
  provide(name: string, settings: ProviderSettings): Provider
  /** For those of its programs that can be our host. */
  hosts?: HostReader[]
}

/** Serves a child's tools to an external program over loopback MCP. The token dies with `close`. */
export type ChildToolServer = (tools: () => Tool[]) => Promise<{ url: string; token: string; close(): Promise<void> }>
/** @deprecated The released name of `ChildToolServer`. */
export type WayBack = ChildToolServer

/** Runs turns. The runtime owns the inbox, order, authority, budgets and settlement. */
export interface Driver {
  /** Stored in descriptors: never change it. */
  name: string
  /**
   * Its conversation is our log. So it can be forked, resumes a turn after a crash, and queues each
   * model request with `Turn.queued`. Any other driver holds one `maxExternal` slot for the whole turn.
   */
  inProcess?: boolean
  /** It takes messages into a running turn, through `Turn.steers`. Otherwise a steer runs as the next turn. */
  canSteer?: boolean
  /**
   * Its program may be stopped before it has read a turn's input. So a steer or an answer that begins a turn stays
   * queued until the driver passes `Turn.messageId` to `steers.delivered`, as it may for any turn.
   */
  confirmsInput?: boolean
  /** It holds a child to `Launch.grants`. Only then can the child ask a person for more access. */
  canGrant?: boolean | ((descriptor: Descriptor) => boolean)
  /**
   * It goes on with a turn that was cut off, from its program's own session: see `Turn.resumed`. Otherwise such a turn
   * ends as `error`, unless the driver is `inProcess`.
   */
  canResume?: boolean | ((descriptor: Descriptor) => boolean)
  /** Its `usage` facts carry the cost or the true model, so a cap on cost waits for one before it refuses a model. */
  pricedByUsage?: boolean
  /** Without it, and unless it is `inProcess`, its children cannot begin with a history. */
  forks?: Forks
  /** Default: the model's id in the price list, and the `prices` of its provider's settings. */
  priceSource?(model: string, context: Context): PriceSource
  /**
   * What decides on whose account this connection would run the child, as JSON. Only a salted hash is logged. Another
   * server resumes the child unasked only if it gives the same. Default: the variables with API_KEY in their names.
   */
  credentials?(descriptor: Descriptor, context: Context): unknown
  /** Throws a `Refusal` if this connection could not run a follow-up, for want of a key, say. */
  verify?(descriptor: Descriptor, context: Context): void | Promise<void>
  /**
   * Checks a follow-up that changes the model or the effort, which `descriptor` already has. Returns the model's full
   * name, or throws a `Refusal`. Without it, neither can change.
   */
  switchModel?(descriptor: Descriptor, context: Context): string | undefined | Promise<string | undefined>
  /** Why this child cannot be shown this image or PDF, as a clause. Without it, it takes none. */
  whyNoFile?(
    file: Attachment,
    descriptor: Descriptor,
    context: Context,
  ): string | undefined | Promise<string | undefined>
  /** Why this child could not read all of a message to which text files were attached, as a clause. */
  whyTooLong?(text: string, descriptor: Descriptor, context: Context): string | undefined | Promise<string | undefined>
  /**
   * Called within the first turn of an activation, and again after a turn that ended in `error` or for one that changes
   * the settings, the model or the effort.
   */
  open(launch: Launch, signal: AbortSignal): Worker | Promise<Worker>
  /** Ends what its workers shared. Called once, when the runtime closes and every agent has settled. */
  close?(): void | Promise<void>
}

export interface Launch {
  id: AgentId
  depth: number
  descriptor: Descriptor
  /** The logged sandbox, held to the user's current ceiling. */
  sandbox: Sandbox
  context: Context
  /** What every child must be told of its role and rights. Has no id in it, so that forks share a cached prefix. */
  instructions: string
  /** The last `state` fact. A fork within one `inProcess` driver begins with that of its source. */
  state?: JsonObject
  /** Present for a fork, at every `open`. Reads the log. An `inProcess` driver finds the same entries in `history`. */
  seed?: () => Seed
  /**
   * Our tools, acting as this child, with its filter applied. Ask for each step: one can be withdrawn. Without
   * `delegation`, only those that setups add, such as `report`.
   */
  tools(options?: { delegation: boolean }): Tool[]
  /** What a person has opened to this child so far. It can grow during a turn. */
  grants(): Grants
  /** Reads the conversation from the log: any seed, earlier turns, and the open turn so far, its input included. */
  history(): Entry[]
  /** The ids of the agents that it has started: the settled ones by their last notice, then the live ones. */
  children(): string[]
}

export interface Worker {
  /** One at a time. Returns soon after `turn.signal` aborts. A throw ends the turn as `error`. */
  run(turn: Turn): Promise<Outcome>
  /** Why the user's rules for its program forbid this, with the fix. They would not hold where it happens. */
  whyNot?(errand: Errand): string | undefined | Promise<string | undefined>
  /** Whether it runs something between its tool calls that `close` would end. An upgrade waits for that. */
  hasJobs?(): boolean
  /** Resolves when nothing of it runs any more. */
  close?(): void | Promise<void>
}

/** What a child asks us to do outside its own program. */
export interface Errand {
  /** To attach a file, to run a check, or to start a child on another driver. */
  kind: 'file' | 'check' | 'provider'
  /** The real path, the command, or the provider's name. */
  what: string
}

export interface Steer {
  id: MessageId
  text: string
  files?: Attachment[]
}

/** Messages for the running turn. One that is not delivered when the turn ends runs as the next. */
export interface Steers {
  /** Oldest first. None once the turn is stopped. */
  waiting(): Steer[]
  /** `listener` is called, until the turn ends, whenever `waiting` may have more. */
  onArrival(listener: () => void): void
  /** Logs that the message is in the conversation. Call it on the back end's receipt, not on sending. */
  delivered(id: MessageId): void
}

export interface Turn {
  /** Unique among the agent's turns, and the same when this one is resumed. */
  id: string
  /** The message that `input` has. An earlier turn may have been handed it as a steer, with no receipt. */
  messageId?: MessageId
  /** The text to answer. Absent for a turn that is resumed after a crash. */
  input?: string
  /** In place of `input`, for a driver with `canResume`. */
  resumed?: Resumption
  /** How much of `input` is unread notices. The rest, if any, is the message. */
  prefaceChars?: number
  /** The message is a steer or an answer, so the task is still that of the turn before. */
  amends?: boolean
  /** The message's images and PDFs. Attached text is part of `input`. */
  files?: Attachment[]
  /** Aborts on an interrupt or a limit. The runtime then gives the stop reason. */
  signal: AbortSignal
  /** Present when the turn is to end with a value. */
  output?: {
    schema: JsonObject
    /** An answer in text will do as well. */
    isOptional?: boolean
    /** Keeps a valid value. Otherwise returns what is wrong with it. */
    submit(value: unknown): string | undefined
  }
  /** For the driver of workflows alone. */
  workflow?: RunPort
  steers: Steers
  /**
   * Present where a person may approve more. Waits for their answer, with no slot and the clocks stopped. The result has
   * the real path or the normal name. Throws a `Refusal` for what can never be granted.
   */
  requestAccess?: (access: Access, reason: string, signal: AbortSignal) => Promise<{ granted: boolean; access: Access }>
  /**
   * Appends an `assistant`, `tool-result`, `usage`, `changed`, `denied`, `note` or `state` fact to the log. What the disk
   * refuses is held in memory until it takes it.
   */
  record(fact: Fact): void
  /**
   * Resolves when all that was recorded is on disk. Await it before a side effect that must not be repeated. Rejects if
   * `signal` aborts while the disk is full.
   */
  sync(): Promise<void>
  /** A sign of life, which holds off `maxSilentSeconds`. `text` is streamed answer text, kept if no message follows. */
  progress(text?: string): void
  /** Names the model that runs from here on, for the settlement and for prices. Default: the descriptor's. */
  runsOn(model: string): void
  /** Until `waiting` ends, the clocks stand still and the agent is listed as waiting for its model. */
  waitForModel<Result>(waiting: Promise<Result>, why?: { cause?: string; retryAt?: number }): Promise<Result>
  live: LiveFeed
  /** Counts one model request, and aborts `signal` if the step or token budget does not allow it. */
  step(): void
  /** Runs a model request in one of the `maxConcurrent` slots. Rejects if `signal` aborts while it queues. */
  queued<Result>(request: () => Promise<Result>): Promise<Result>
}

/** Shows those who watch what the log does not have yet. The runtime bounds it and removes secrets. */
export interface LiveFeed {
  /** Streamed text that is not to be kept if no message follows. `Turn.progress` shows its text too. */
  text(more: string): void
  /** The text since the last logged response was that of a try which failed. */
  dropText(): void
  /** More of what a logged call has printed, or with `isWhole` all of it so far. */
  output(callId: string, text: string, options?: { isWhole?: boolean }): void
  /** The id of a logged call with this input that has no result yet. */
  callWith(input: unknown): string | undefined
  /** Its program asks the model again by itself, at a time that it does not tell. Shown until the model answers. */
  retrying(cause: string): void
}

export interface Outcome {
  stopReason: StopReason
  /** Default: the turn's last non-empty `assistant` fact, else its streamed text. */
  output?: string
  /** The cause of a failure and its fix. The runtime bounds it and removes secrets. */
  diagnostic?: string
}

export interface Tool {
  name: string
  description: string
  inputSchema: JsonObject
  /** It changes nothing, so calls may overlap in any order. */
  readOnly: boolean
  /** Whether a call that a crash cut off can simply be made again. */
  repeats?(input: JsonObject): boolean
  /** Its calls with one `ToolCall.key` take effect once between them, so one that has a key can be made again. */
  takesKey?: boolean
  /** Validates its own input. A failure is a result with `isError`. */
  call(input: unknown, call: ToolCall): Promise<ToolResult>
}

export interface ToolCall {
  signal: AbortSignal
  /** Names this call alone, and stays the same when it is made again after a restart. */
  key?: string
  progress?: (message: string) => void
  /** Takes what the call prints while it runs, for those who watch. */
  print?: (text: string) => void
  /** The caller gives up soon after this, so a wait for children must end by then. */
  maxSeconds?: number
  /** For a call over MCP: the name that the client gives itself. */
  client?: string
  /** For a call over MCP. */
  origin?: Origin
}

export interface ToolResult {
  text: string
  isError?: boolean
  /** Why it failed, if that was no mistake of the model's. The parent is told in `notes`. */
  broken?: string
  structured?: JsonObject
  /** For the model to look at. */
  files?: Attachment[]
  /** The notices that it carries: log them with the result. */
  notices?: string[]
  /** The parent's word that it carries, for a driver that shortens its conversation to keep. */
  keep?: string
  /** To be called once: whether the result reached its reader. If not, a later one carries its notices. */
  sent?(reached: boolean): void
}

/** A child as a setup sees it. */
export interface Child {
  id: AgentId
  descriptor: Descriptor
  /** The runtime, called as this child. */
  service: Service
  context(): Context
}

/** What a setup adds to one activation. Its tools pass any filter. */
export interface Capability {
  tools?: Tool[]
  instructions?: string
  dispose?(): void
}

export type Setup = (child: Child) => Capability
