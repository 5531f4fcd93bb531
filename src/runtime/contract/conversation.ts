// How a conversation is read from the program that has it, and handed to the driver of a fork.

import type { Descriptor, Entry, JsonObject } from './events.ts'
import type { Origin } from './origin.ts'
import type { Context } from './settings.ts'

/** The `fork_from` that names the caller itself. */
export const PARENT = 'parent'

/** What a fork is given as the result of a call that was still open: the one that started it, or one beside that. */
export const UNANSWERED =
  'This call had no result yet when the conversation was forked. Do not make it again, unless it only reads.'

/** A conversation as it stands now. Plain JSON: a workflow keeps it for steps that start much later. */
export interface Conversation {
  /** For messages, such as "Claude Code". */
  program: string
  /** The preset that runs the same program. A fork that names no provider runs there, if it can be used. */
  provider: string
  /** Who has been sent it: see `vendorAt`. Absent unless that is certain. */
  vendor?: string
  /** By the program's own name for it. A fork on the same program runs on it by default. */
  model?: string
  /**
   * What its model sees: a `compacted` entry if there was a compaction, then all since, with the pending call. Ids,
   * names, order and size may be as they come. The user's words are `input`, and the program's own are `nudge`.
   */
  entries: Entry[]
  /**
   * What the same driver needs to fork it natively. The conversation goes on, so this is a copy, or names the point to
   * fork at. It is logged once, and holds no key.
   */
  native?: JsonObject
  /** What the result of the start must say. */
  notes?: string[]
}

export interface Lookup {
  context: Context
  signal: AbortSignal
}

export interface HostLookup extends Lookup {
  origin: Origin
}

export interface ChildLookup extends Lookup {
  descriptor: Descriptor
  /** Its last `state` fact. */
  state: JsonObject
  /** Present when the child forks itself: take all, up to this pending call. Otherwise take its finished turns. */
  origin?: Origin
  /** The `Turn.id` of its turn that has not ended, if any. */
  openTurn?: string
}

/** Reads the conversations of a program that can be our host. It runs in the runtime, so it never blocks for long. */
export interface HostReader {
  /** Whether the call comes from such a program. */
  knows(origin: Origin): boolean
  /** Finds the calling conversation for certain, or throws a `Refusal` with the cause and its fix. */
  read(call: HostLookup): Promise<Conversation>
}

/** How a driver takes a history. */
export interface Intake {
  /** It will fork natively, from the `native` that it was offered. */
  isNative?: boolean
  /** The model's context, where known. The history is fitted to a part of it. */
  contextTokens?: number
}

/** What a driver does for forks. */
export interface Forks {
  /**
   * Who this child's conversation is sent to, on the descriptor's model: see `vendorAt`. Undefined unless that is
   * certain. Asked only for forks of a host: at the start, for a follow-up, and before each `open`.
   */
  vendor(descriptor: Descriptor, context: Context): string | undefined | Promise<string | undefined>
  /** Throws a `Refusal` if this child can take no history. `native` comes only from a source on the same driver. */
  intake(descriptor: Descriptor, offer: Lookup & { native?: JsonObject }): Intake | Promise<Intake>
  /**
   * Reads one of its own children, as `HostReader.read` does a host. Where it gives no `entries`, or the driver lacks
   * this method, those of our log are used.
   */
  read?(child: ChildLookup): Promise<Partial<Pick<Conversation, 'entries' | 'native' | 'notes'>>>
}

/**
 * What a fork begins with. Its driver hands that to its program once, while it has no session of its own. The first
 * message already tells the child that it is a fork.
 */
export interface Seed {
  /** Present if `intake` chose it. */
  native?: JsonObject
  /**
   * Fitted to the child, and valid for every API: `input` first, no reasoning, plain unique ids and names, a JSON object
   * as each call's input, and each call's result right after its response. Only files that `whyNoFile` allows. With
   * `native` they are the fallback, should the source's session be gone. `seedText` gives them as one text.
   */
  entries: Entry[]
}
