import { contextSource, settingsSource } from '../config/context.ts'
import { releaseOf } from '../daemon/entry.ts'
import { type Service, serviceOf } from '../runtime/contract/api.ts'
import type { Context, Settings } from '../runtime/contract/settings.ts'
import type { Reach } from './reach.ts'

export interface RootConnection {
  service: Service
  context(): Promise<Context>
  /** Absent while they are broken. */
  settings(): Settings | undefined
  /** Children go on, unless their runtime is embedded in this process: then they are settled first. */
  close(): Promise<void>
}

/** This process as the root of its workspace. Nothing is read or started until the first call. */
export function connectAsRoot(entry: string, roots?: () => Promise<string[]>): RootConnection {
  const context = contextSource({ env: process.env, cwd: process.cwd(), roots })
  const read = settingsSource({ env: process.env, cwd: process.cwd() })
  const settings = (): Settings | undefined => {
    try {
      return read()
    } catch {
      return undefined
    }
  }
  const release = releaseOf(entry)
  let reached: Promise<Reach> | undefined
  // Loaded with the first call, so that a host which waits for the list of tools does not wait for this.
  const reach = (): Promise<Reach> =>
    (reached ??= import('./reach.ts').then(({ reachRuntime }) => reachRuntime(entry, release, context)))
  return {
    service: serviceOf(async (method, request, signal) => (await reach()).service[method](request, signal)),
    context,
    settings,
    close: async () => (await reached)?.close(),
  }
}
