import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor, JsonObject } from '../../runtime/contract/events.ts'
import { orWithoutTerminal } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { commandOf, leastRights, storedProgram } from '../subprocess/program.ts'
import { AppServer, type AppServerPool } from './app-server.ts'
import { deniedPathsOf, forbidsCommands, permissionProfiles } from './deny-rules.ts'
import { DEFAULT_PROVIDER, type Endpoints, endpoints } from './fork/vendor.ts'
import { LOG_IN } from './outcome.ts'
import { CODEX } from './product.ts'

const account = z.object({ account: z.unknown().optional(), requiresOpenaiAuth: z.boolean() })
const configuration = z.object({
  config: endpoints.extend({
    model: z.string().nullish(),
    model_context_window: z.number().nullish(),
    developer_instructions: z.string().nullish(),
    default_permissions: z.string().nullish(),
    permissions: permissionProfiles.nullish(),
    mcp_servers: z.record(z.string(), z.unknown()).nullish(),
    cli_auth_credentials_store: z.string().nullish(),
  }),
})

export interface UserConfig {
  model?: string
  contextTokens?: number
  /** The id of the model's provider. */
  provider: string
  endpoints: Endpoints
  /** Those that we send take their place, so they must be part of ours. */
  developerInstructions?: string
  /** Entries for a permission profile's `filesystem`. */
  deniedPaths: JsonObject
  /** Some command or path is denied. */
  hasDenyRules: boolean
  /** The names of the MCP servers that the user has configured. */
  userServers: string[]
  /** True if the login is stored in a file, and false if it is in the system's keyring. */
  loginInFile: boolean
}

/** Asks Codex about the user's own configuration. Throws a `Refusal` if it is not logged in. */
export async function readUserConfig({ rpc, ready, home }: AppServer, { env }: Context): Promise<UserConfig> {
  await ready
  const [login, { config }] = await Promise.all([
    rpc.request('account/read', {}).then((reply) => account.parse(reply)),
    rpc.request('config/read', {}).then((reply) => configuration.parse(reply)),
  ])
  if (login.requiresOpenaiAuth && !login.account)
    throw new Refusal('BAD_CONFIG', `Codex is not logged in. ${LOG_IN}${orWithoutTerminal(env)}`)
  const deniedPaths = deniedPathsOf(config.permissions ?? {}, config.default_permissions)
  return {
    model: config.model ?? undefined,
    contextTokens: config.model_context_window ?? undefined,
    provider: config.model_provider ?? DEFAULT_PROVIDER,
    endpoints: config,
    developerInstructions: config.developer_instructions ?? undefined,
    deniedPaths,
    hasDenyRules: Object.keys(deniedPaths).length > 0 || forbidsCommands(home),
    userServers: Object.keys(config.mcp_servers ?? {}),
    loginInFile: (config.cli_auth_credentials_store ?? 'file') === 'file',
  }
}

/** Asks the Codex that this child would run on. Its process is kept, since the child's start usually follows. */
export async function askCodex<Answer>(
  pool: AppServerPool,
  descriptor: Descriptor,
  context: Context,
  ask: (server: AppServer, config: UserConfig) => Answer | Promise<Answer>,
): Promise<Answer> {
  const server = AppServer.join(pool, commandOf(storedProgram(descriptor, context), CODEX, leastRights({ context })))
  let config: UserConfig | undefined
  try {
    config = await readUserConfig(server, context)
    return await ask(server, config)
  } finally {
    await server.leave(async () => {}, config?.loginInFile)
  }
}
