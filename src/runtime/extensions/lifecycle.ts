import type { AgentId } from '../contract/ids.ts'
import type { Settlement } from '../contract/notice.ts'

interface ActivationEvent {
  id: AgentId
  /** Absent for a child of the root. */
  parentId?: AgentId
  workspace: string
  provider: string
}

/** Each activation gives one `start` and one `end`. A listener's failure is only logged, in `runtime.log`. */
export interface LifecycleEvents {
  'subagent/provider-added': { name: string }
  'subagent/provider-removed': { name: string }
  'subagent/start': ActivationEvent
  'subagent/end': ActivationEvent & { settlement: Settlement }
}

export type Listener<Name extends keyof LifecycleEvents> = (event: LifecycleEvents[Name]) => unknown

export class Lifecycle {
  private readonly listeners: { [Name in keyof LifecycleEvents]: Set<Listener<Name>> } = {
    'subagent/provider-added': new Set(),
    'subagent/provider-removed': new Set(),
    'subagent/start': new Set(),
    'subagent/end': new Set(),
  }

  constructor(private readonly warn: (error: unknown) => void) {}

  on<Name extends keyof LifecycleEvents>(name: Name, listener: Listener<Name>): () => void {
    this.listeners[name].add(listener)
    return () => void this.listeners[name].delete(listener)
  }

  /** Each listener gets its own copy, and may throw or reject without harm. */
  emit<Name extends keyof LifecycleEvents>(name: Name, event: LifecycleEvents[Name]): void {
    for (const listener of this.listeners[name]) {
      new Promise((resolve) => resolve(listener(structuredClone(event)))).catch(this.warn)
    }
  }
}
