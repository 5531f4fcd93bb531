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

export interface UserConfig {
  /** The names of the MCP servers that the user has configured. */
  userServers: string[]
  /** True if the login is stored in a file, and false if it is in the system's keyring. */
  loginInFile: boolean
}

/** Asks Codex about the user's own configuration. Throws a `Refusal` if it is not logged in. */
export async function readUserConfig({ rpc, ready }: AppServer): Promise<UserConfig> {
  await ready
  const [login, { config }] = await Promise.all([
    rpc.request('account/read', {}).then((reply) => account.parse(reply)),
    rpc.request('config/read', {}).then((reply) => configuration.parse(reply)),
  ])
  if (login.requiresOpenaiAuth && !login.account) throw new Refusal('BAD_CONFIG', `Codex is not logged in. ${LOG_IN}`)
  return {
    userServers: Object.keys(config.mcp_servers ?? {}),
    loginInFile: (config.cli_auth_credentials_store ?? 'file') === 'file',
  }
}
