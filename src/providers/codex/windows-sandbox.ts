// Codex has several sandboxes for Windows. The one that needs no setup cannot hide a file, and Codex then refuses our
// profile. With none at all it would run the commands that it takes for harmless, such as reading a key, unconfined.

import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import type { Rpc } from '../subprocess/rpc.ts'

const readiness = z.object({ status: z.string() })
const configuration = z.object({ config: z.object({ windows: z.object({ sandbox: z.string().nullish() }).nullish() }) })

/** Throws a `Refusal` unless this Codex can hold a child to our sandbox. */
export async function checkWindowsSandbox(
  rpc: Pick<Rpc, 'request'>,
  provider: string,
  context: Pick<Context, 'env' | 'settingsFile'>,
): Promise<void> {
  if (process.platform !== 'win32') return
  const { config } = configuration.parse(await rpc.request('config/read', {}))
  const isUnelevated = config.windows?.sandbox === 'unelevated'
  if (!isUnelevated && readiness.parse(await rpc.request('windowsSandbox/readiness', undefined)).status === 'ready')
    return
  throw new Refusal(
    'BAD_CONFIG',
    `On Windows, Codex can hide keys and logins from a child only in its elevated sandbox, which ${isUnelevated ? 'its configuration switches off' : 'is not set up'}. The user sets it up once, as an administrator, in the Codex app or with /setup-default-sandbox in Codex. To run on Codex's own settings instead, under which a child may read those, the user sets providers.${provider}.sandbox to "provider-managed" in ${settingsPlace(context)}.`,
  )
}
