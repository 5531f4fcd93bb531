// Checks for `doctor` that Codex starts and is logged in, without spending tokens.

import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { orWithoutTerminal, settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Handshake } from '../../runtime/contract/provider.ts'
import { type Context, defaultSandboxOf } from '../../runtime/contract/settings.ts'
import { foldedName } from '../../runtime/util/environment.ts'
import { commandOf, leastRights, type Program } from '../subprocess/program.ts'
import { checkVersion, olderThanTested } from '../subprocess/version.ts'
import { AppServer } from './app-server.ts'
import { CODEX, MIN_VERSION, TESTED_VERSION } from './product.ts'
import { checkWindowsSandbox } from './windows-sandbox.ts'

const login = z.object({ account: z.object({ type: z.string() }).nullish(), requiresOpenaiAuth: z.boolean() })
const configuration = z.object({
  config: z.object({
    model_provider: z.string().nullish(),
    model_providers: z.record(z.string(), z.object({ env_key: z.string().nullish() })).nullish(),
  }),
})

export async function handshake(program: Program, context: Context, signal: AbortSignal): Promise<Handshake> {
  const command = commandOf(program, CODEX, leastRights({ context }))
  const version = await checkVersion(command, CODEX, MIN_VERSION)
  const found = `Codex ${version} at ${command.path}`
  const age = olderThanTested(version, TESTED_VERSION, CODEX)
  signal.throwIfAborted()
  const server = AppServer.join(new Set(), command)
  const kill = (): void => void server.kill()
  const ask = async <Reply>(method: string, reply: z.ZodType<Reply>): Promise<Reply> => {
    try {
      await server.ready
      return reply.parse(await server.rpc.request(method, {}))
    } catch (error) {
      throw new Error(`Check that "codex" works in a terminal. ${found} failed: ${messageOf(error)}`)
    }
  }

  signal.addEventListener('abort', kill)
  try {
    const { account, requiresOpenaiAuth } = await ask('account/read', login)
    if (requiresOpenaiAuth && !account)
      throw new Error(`${found} is not logged in. Run "codex login".${orWithoutTerminal(context.env)}`)
    const { settings } = context
    if (defaultSandboxOf(settings) !== 'full-access' && !settings.providers[program.provider]?.sandbox)
      await checkWindowsSandbox(server.rpc, program.provider, context)
    if (requiresOpenaiAuth && account) return `${found} is logged in (${account.type}).${age}`

    const { config } = await ask('config/read', configuration)
    const variable = config.model_providers?.[config.model_provider ?? '']?.env_key
    if (variable && !command.env[foldedName(variable)]) {
      const fix = `Set it, and name it in providers.${program.provider}.passEnv in ${settingsPlace(context)}.`
      throw new Error(`${found} reads its key from ${variable}, which does not reach it. ${fix}`)
    }
    return { unverified: `${found} answers. It uses no OpenAI login, and cannot tell whether its key is good.${age}` }
  } finally {
    signal.removeEventListener('abort', kill)
    await server.leave(async () => {})
  }
}
