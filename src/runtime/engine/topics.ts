import { EventEmitter } from 'node:events'

/**
 * Wakes waits. An agent's id is raised when its activation ends, its disk fails or it passes a question on. The other
 * topics are below. A wait listens to its own topics only, so a thousand of them do not wake each other.
 */
export class Topics {
  private readonly emitter = new EventEmitter().setMaxListeners(0)

  raise(topic: string): void {
    this.emitter.emit(topic)
  }

  /** Returns the function that ends it. */
  listen(topic: string, listener: () => void): () => void {
    this.emitter.on(topic, listener)
    return () => this.emitter.off(topic, listener)
  }

  /** Resolves true once `isDone` holds, false at the deadline. Rejects if it throws or the signal aborts. */
  until(
    topics: readonly string[],
    isDone: () => boolean,
    { deadline, signal }: { deadline?: number; signal?: AbortSignal },
  ): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined
    let check: () => void
    return new Promise<boolean>((resolve, reject) => {
      check = () => {
        try {
          signal?.throwIfAborted()
          if (isDone()) resolve(true)
        } catch (error) {
          reject(error)
        }
      }
      for (const topic of topics) this.emitter.on(topic, check)
      signal?.addEventListener('abort', check)
      if (deadline !== undefined) timer = setTimeout(resolve, Math.max(0, deadline - Date.now()), false)
      check()
    }).finally(() => {
      clearTimeout(timer)
      for (const topic of topics) this.emitter.off(topic, check)
      signal?.removeEventListener('abort', check)
    })
  }
}

/** Raised when a waking report arrives. `parent` is an agent's id, or for the root its workspaceKey. */
export function reportsTo(parent: string): string {
  return `reports to ${parent}`
}

/** Raised when a live agent's log has an event from outside its turn: a message, say, or a person's answer. */
export function newsFor(agent: string): string {
  return `news for ${agent}`
}

/** Raised when a request for access opens or is answered. */
export function requestsIn(workspaceKey: string): string {
  return `requests in ${workspaceKey}`
}

/** Raised when a server connects, and when the grace period after a crash ends. */
export const SERVERS = 'servers'
