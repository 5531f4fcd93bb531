import type { Descriptor, Header, Logged, Rights } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Errand } from '../contract/provider.ts'
import type { Grants } from '../contract/sandbox.ts'
import type { Context, Sandbox } from '../contract/settings.ts'
import type { Session } from '../session/state.ts'

/** A caller as a job sees it: the root of a workspace, or with `agent` a live agent. */
export interface Requester {
  context: Context
  agent?: {
    header: Header
    descriptor: Descriptor
    rights: Rights
    grants: Grants
    whyNot(errand: Errand): Promise<string | undefined>
  }
  /** Present where it is that caller's script which asks. */
  workflow?: { depth: number; sandbox: Sandbox; hasSavedCode?: boolean }
}

/** An agent from whose history or work a new one starts. */
export interface Source {
  id: AgentId
  session: Session
  events(): Logged[]
}

/** Each throws a `Refusal` for an agent that is not the caller's to use. */
export interface Sources {
  self(): Source | undefined
  child(id: string): Source
  descendant(id: string): Source
}
