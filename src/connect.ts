// The library as a client of the shared runtime.

import { setMaxListeners } from 'node:events'
import { connectProgram } from './cli/program-connection.ts'
import type { RuntimeOptions } from './config/library-options.ts'
import { RuntimeSilent } from './daemon/silent-owner.ts'
import { type Method, type Replies, type Request, requests, serviceOf } from './runtime/contract/api.ts'
import { parseArguments, Refusal } from './runtime/contract/errors.ts'
import { type Calls, callsOver } from './runtime/library-calls.ts'
import { withAnySignal } from './runtime/util/any-signal.ts'

export interface ConnectedRuntime extends Calls<'parent'> {
  /** The providers' names. */
  list(): Promise<string[]>
  /** Lets the process exit. Children go on, and pending waits and results reject. May be repeated. */
  close: () => Promise<void>
}

/** They may last for hours, and change nothing. */
const WAITS: Method[] = ['wait', 'outcome']
const OWN_PROCESS = ['registerProvider', 'getProvider', 'registerContinuableSetup', 'reportFrom', 'on']

function refuseOutside(what: string): never {
  throw new Refusal(
    'UNSUPPORTED_CAPABILITY',
    `${what} works only inside the runtime's process, and connectRuntime is a client of another. Use it in a plugin ("plugins" in the settings), or call createRuntime with a dataDir of your own.`,
  )
}

/** Connects to the data directory's runtime, which it launches if none is running. */
export async function connectRuntime(options: RuntimeOptions = {}): Promise<ConnectedRuntime> {
  const connection = await connectProgram(options)
  const closing = new AbortController()
  setMaxListeners(Infinity, closing.signal)
  const pending = new Set<Promise<unknown>>()
  const closed = (): Refusal =>
    new Refusal('UNAVAILABLE', 'This connection is closed, and its children go on. Call connectRuntime for a new one.')

  async function call<Name extends Method>(
    method: Name,
    request: Request<Name>,
    signal?: AbortSignal,
  ): Promise<Replies[Name]> {
    if (closing.signal.aborted) throw closed()
    const closes = WAITS.includes(method) ? closing.signal : undefined
    const reply = withAnySignal([signal, closes], (either) => connection.service[method](request, either))
    pending.add(reply)
    try {
      return await reply
    } catch (error) {
      // Across the socket an abort comes back as a refusal. Only a silence leaves open whether the call took effect.
      if (!(error instanceof RuntimeSilent)) signal?.throwIfAborted()
      throw closes?.aborted ? closed() : error
    } finally {
      pending.delete(reply)
    }
  }
  const root = serviceOf(call)
  const service = serviceOf(async (method, request, signal) => {
    parseArguments<unknown>(requests[method], request)
    connection.checkSettings()
    return call(method, request, signal)
  })

  return {
    ...Object.fromEntries(OWN_PROCESS.map((name) => [name, () => refuseOutside(name)])),
    ...callsOver({
      serviceAs: (agent) => (agent === undefined ? service : refuseOutside('The option parent')),
      root: () => root,
      isShared: true,
    }),
    list: async () => (await service.definitions({})).flatMap(({ kind, name }) => (kind === 'provider' ? [name] : [])),
    async close() {
      closing.abort()
      await Promise.allSettled(pending)
      connection.close()
    },
  }
}
