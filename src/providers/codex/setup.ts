import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { AppServer } from './app-server.ts'
import { LOG_IN } from './outcome.ts'

const account = z.object({ account: z.unknown().optional(), requiresOpenaiAuth: z.boolean() })
const configuration = z.object({
  config: z.object({
    mcp_servers: z.record(z.string(), z.unknown()).nullish(),
    cli_auth_credentials_store: z.string().nullish(),
  }),
})

export interface Setup {
  /** The MCP servers of the user's own configuration. */
  inherited: string[]
  /** The alternative is the system's keyring. */
  loginInFile: boolean
}

/** What the user has made of Codex. Refuses if it is not logged in. */
export async function readSetup({ rpc, ready }: AppServer): Promise<Setup> {
  await ready
  const [login, { config }] = await Promise.all([
    rpc.request('account/read', {}).then((reply) => account.parse(reply)),
    rpc.request('config/read', {}).then((reply) => configuration.parse(reply)),
  ])
  if (login.requiresOpenaiAuth && !login.account) throw new Refusal('BAD_CONFIG', `Codex is not logged in. ${LOG_IN}`)
  return {
    inherited: Object.keys(config.mcp_servers ?? {}),
    loginInFile: (config.cli_auth_credentials_store ?? 'file') === 'file',
  }
}
