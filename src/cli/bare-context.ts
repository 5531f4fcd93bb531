import { randomUUID } from 'node:crypto'
import type { Environment } from '../runtime/util/environment.ts'
import { type Context, context } from '../runtime/contract/settings.ts'

type Place = Pick<Context, 'workspace' | 'dataDir' | 'settingsFile'> & { env: Environment }

/** With the default settings in place of the user's. It is a server of its own, and so owns no agent. */
export function bareContext({ env, ...place }: Place): Context {
  return context.parse({ ...place, env: { ...env }, server: randomUUID(), settings: {}, depth: 0, notes: [] })
}
