// Checks for `doctor` that Claude Code and its SDK are installed and logged in, without spending tokens.

import { parse } from 'node:path'
import { text } from 'node:stream/consumers'
import * as z from 'zod'
import { orWithoutTerminal } from '../../runtime/contract/extension-form.ts'
import type { Handshake } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { withLaunchFiles } from '../subprocess/launch-files.ts'
import { type Command, commandOf, leastRights, type Program } from '../subprocess/program.ts'
import { describeExit, spawnWatched } from '../subprocess/spawn.ts'
import { checkVersion } from '../subprocess/version.ts'
import { preferencesOf, withLogin } from './preferences.ts'
import { CLAUDE, MIN_VERSION } from './product.ts'
import { loadSdk } from './sdk.ts'
import { readUserFile } from './settings-files.ts'

const STATUS_ARGS = ['auth', 'status', '--json']

const status = z.object({ loggedIn: z.boolean(), authMethod: z.string(), apiProvider: z.string() })

export async function handshake(program: Program, context: Context, signal: AbortSignal): Promise<Handshake> {
  const command = commandOf(withLogin(program, context), CLAUDE, leastRights({ context }))
  const [version] = await Promise.all([checkVersion(command, CLAUDE, MIN_VERSION), loadSdk(context)])
  const found = `The SDK loads, and Claude Code ${version} at ${command.path}`

  // With only the settings that a child gets.
  const { settings } = preferencesOf(readUserFile(context), context)
  const { printed, how } = await withLaunchFiles(context, (write) =>
    askStatus(command, ['--setting-sources=', '--settings', write('settings.json', JSON.stringify(settings))], signal),
  )
  const login = status.safeParse(parseJson(printed)).data
  if (!login) {
    return { unverified: `${found} did not say whether it is logged in: "claude auth status" ${how}` }
  }
  if (!login.loggedIn) {
    throw new Error(
      `${found} is not logged in. Run "claude auth login", or to spend an API key add "passEnv": ["ANTHROPIC_API_KEY"] to providers.${program.provider} in ${context.settingsFile}.${orWithoutTerminal(context.env)}`,
    )
  }
  if (login.apiProvider === 'firstParty') return `${found} is logged in (${login.authMethod}).`
  return { unverified: `${found} uses ${login.apiProvider}, and cannot tell whether it has credentials for that.` }
}

async function askStatus(
  { path, args, env }: Command,
  options: string[],
  signal: AbortSignal,
): Promise<{ printed: string; how: string }> {
  signal.throwIfAborted()
  const claude = spawnWatched(path, [...args, ...options, ...STATUS_ARGS], { cwd: parse(path).root, env })
  const kill = (): void => void claude.kill()
  signal.addEventListener('abort', kill)
  claude.stdin.end()
  const [printed, exit] = await Promise.all([text(claude.stdout).catch(() => ''), claude.exited])
  signal.removeEventListener('abort', kill)
  return { printed, how: describeExit(exit, claude.stderrTail()) }
}
