// Checks for `doctor` that Claude Code and its SDK are installed and logged in, without spending tokens.

import { parse } from 'node:path'
import { text } from 'node:stream/consumers'
import * as z from 'zod'
import type { Handshake } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { commandOf, leastRights, type Program } from '../subprocess/program.ts'
import { describeExit, spawnWatched } from '../subprocess/spawn.ts'
import { checkVersion } from '../subprocess/version.ts'
import { CLAUDE, MIN_VERSION } from './product.ts'
import { loadSdk } from './sdk.ts'

/** Asks without settings files, because a child runs without them: a key that only they supply would not reach it. */
const STATUS_ARGS = ['--setting-sources=', 'auth', 'status', '--json']

const status = z.object({ loggedIn: z.boolean(), authMethod: z.string(), apiProvider: z.string() })

export async function handshake(program: Program, context: Context, signal: AbortSignal): Promise<Handshake> {
  const command = commandOf(program, CLAUDE, leastRights({ context }))
  const { path, args, env } = command
  const [version] = await Promise.all([checkVersion(command, CLAUDE, MIN_VERSION), loadSdk(context.dataDir)])
  const found = `The SDK loads, and Claude Code ${version} at ${path}`

  signal.throwIfAborted()
  const claude = spawnWatched(path, [...args, ...STATUS_ARGS], { cwd: parse(path).root, env })
  const kill = (): void => void claude.kill()
  signal.addEventListener('abort', kill)
  claude.stdin.end()
  const [printed, exit] = await Promise.all([text(claude.stdout).catch(() => ''), claude.exited])
  signal.removeEventListener('abort', kill)

  const login = status.safeParse(parseJson(printed)).data
  if (!login) {
    const how = describeExit(exit, claude.stderrTail())
    return { unverified: `${found} did not say whether it is logged in: "claude auth status" ${how}` }
  }
  if (!login.loggedIn) {
    throw new Error(
      `${found} is not logged in. Run "claude auth login", or to spend an API key add "passEnv": ["ANTHROPIC_API_KEY"] to providers.${program.provider} in ${context.settingsFile}.`,
    )
  }
  if (login.apiProvider === 'firstParty') return `${found} is logged in (${login.authMethod}).`
  return { unverified: `${found} uses ${login.apiProvider}, and cannot tell whether it has credentials for that.` }
}
