// Shares connections to the user's MCP servers between children, and closes them once they are idle.

import type { Context } from '../../../runtime/contract/settings.ts'
import { routeKeyOf } from '../network.ts'
import type { ServerAddress } from './address.ts'
import type { Connection } from './connection.ts'
import type { Server } from './servers.ts'

/** Long enough to span the gap between two children that run one after the other. */
export const IDLE_MS = 5000

interface SharedServer {
  users: number
  connection?: Connection
  address: ServerAddress
  idleTimer?: NodeJS.Timeout
}

/** One child's use of a server. The server stays up until every lease is released. */
export interface Lease {
  /** Starts the server if it is not running, or has died. */
  connection(): Promise<Connection>
  release(): void
}

/** The other protocol, for a server on HTTP whose entry does not say which it speaks. */
function nextGuess(address: ServerAddress): ServerAddress {
  if (address.type === 'stdio' || !address.isGuessed) return address
  return { ...address, type: address.type === 'sse' ? 'http' : 'sse' }
}

export class ServerPool {
  private readonly shared = new Map<string, SharedServer>()
  /** Also those that were replaced, or are closing. */
  private readonly open = new Set<Connection>()

  lease({ name, address }: Server, context: Context): Lease {
    const route = address.type === 'stdio' ? undefined : routeKeyOf(context.env)
    const key = JSON.stringify([context.workspace, context.settingsFile, name, address, route])
    const shared = this.shared.get(key) ?? { users: 0, address }
    this.shared.set(key, shared)
    shared.users += 1
    clearTimeout(shared.idleTimer)
    let released = false

    return {
      connection: async () => {
        const { Connection } = await import('./connection.ts')
        // A connection that was opened after the release would never be closed.
        if (released) throw new Error('the agent has stopped')
        if (!shared.connection || shared.connection.ended !== undefined) {
          if (shared.connection?.hasWorked === false) shared.address = nextGuess(shared.address)
          shared.connection?.retire()
          const connection = (shared.connection = new Connection(shared.address, context))
          this.open.add(connection)
          void connection.closed.then(() => this.open.delete(connection))
        }
        return shared.connection
      },
      release: () => {
        released = true
        if (--shared.users > 0) return
        const close = (): void => {
          this.shared.delete(key)
          void shared.connection?.close('it was idle')
        }
        shared.idleTimer = setTimeout(close, IDLE_MS).unref()
      },
    }
  }

  /** Resolves when every server has stopped, including those that were already closing. */
  async close(): Promise<void> {
    for (const { idleTimer } of this.shared.values()) clearTimeout(idleTimer)
    this.shared.clear()
    await Promise.all([...this.open].map((connection) => connection.close('the runtime was stopped')))
  }
}
