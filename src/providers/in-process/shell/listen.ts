import { once } from 'node:events'
import type { Server } from 'node:net'
import { errnoOf } from '../../../runtime/contract/errors.ts'

/** False where the host's own sandbox denies Unix sockets. Commands can run without them. */
export async function listenIfAllowed(server: Server, socket: string): Promise<boolean> {
  try {
    await once(server.listen(socket), 'listening')
    return true
  } catch (error) {
    if (['EPERM', 'EACCES', 'EAFNOSUPPORT'].includes(errnoOf(error) ?? '')) return false
    throw error
  }
}
