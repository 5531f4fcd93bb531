import { randomUUID } from 'node:crypto'
import { type Context, context } from '../runtime/contract/settings.ts'
import type { Environment } from '../runtime/util/environment.ts'

type ContextOptions = Pick<Context, 'workspace' | 'dataDir' | 'settingsFile'> & { env: Environment }

/** A context with the default settings instead of the user's. Its server id is new, so it owns no agent. */
export function defaultContext({ env, ...paths }: ContextOptions): Context {
  return context.parse({ ...paths, env: { ...env }, server: randomUUID(), settings: {}, depth: 0, notes: [] })
}
