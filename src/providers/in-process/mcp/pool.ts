import type { Context } from '../../../runtime/contract/settings.ts'
import type { Connection } from './connection.ts'
import type { Server } from './servers.ts'

/** Long enough to span the gap between two children that run one after the other. */
export const IDLE_MS = 5000

interface Shared {
  users: number
  connection?: Connection
  idle?: NodeJS.Timeout
}

/** One child's hold on a server. */
export interface Lease {
  /** Starts the server if it does not run, or no longer does. */
  connection(): Promise<Connection>
  release(): void
}

/** The servers that one runtime's children share. */
export class Pool {
  private readonly shared = new Map<string, Shared>()
  private readonly leaving = new Set<Promise<void>>()

  lease({ name, address }: Server, context: Context): Lease {
    const key = JSON.stringify([context.workspace, context.settingsFile, name, address])
    const shared = this.shared.get(key) ?? { users: 0 }
    this.shared.set(key, shared)
    shared.users += 1
    clearTimeout(shared.idle)
    let released = false

    return {
      connection: async () => {
        const { Connection } = await import('./connection.ts')
        // Nobody would close one that was started after this.
        if (released) throw new Error('the agent has stopped')
        if (!shared.connection || shared.connection.ended !== undefined) {
          this.end(shared.connection, 'it was replaced')
          shared.connection = new Connection(address, context)
        }
        return shared.connection
      },
      release: () => {
        released = true
        if (--shared.users > 0) return
        const close = (): void => {
          this.shared.delete(key)
          this.end(shared.connection, 'it was idle')
        }
        shared.idle = setTimeout(close, IDLE_MS).unref()
      },
    }
  }

  /** Resolves when no server runs, those that were already leaving included. */
  async close(): Promise<void> {
    for (const { idle, connection } of this.shared.values()) {
      clearTimeout(idle)
      this.end(connection, 'the runtime was stopped')
    }
    this.shared.clear()
    await Promise.all(this.leaving)
  }

  private end(connection: Connection | undefined, why: string): void {
    if (!connection) return
    const left = connection.close(why)
    this.leaving.add(left)
    void left.then(() => this.leaving.delete(left))
  }
}
