// Installs the Claude Agent SDK, without which a Claude Code user's children would run on Codex, or not at all.

import { spawnSync } from 'node:child_process'
import { hasUsableSdk, sdkInstall } from '../../providers/claude-code/install.ts'
import { findProgram } from '../../providers/subprocess/find.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { commandLine } from '../../runtime/util/command-line.ts'
import { locateProgram, type Searcher } from '../../runtime/util/find-program.ts'
import type { SetupTarget } from './current-config.ts'

export function needsSdk(context: Context): boolean {
  const command = context.settings.providers['claude-code']?.command ?? 'claude'
  return findProgram(command, context).path !== undefined && !hasUsableSdk(context)
}

/** Whether Claude Code is the default provider, once it has its SDK. */
export function defaultsToClaude({ settings: { provider, model } }: Context): boolean {
  return provider === undefined ? model === undefined : provider === 'claude-code'
}

/** Its output goes to stderr, since stdout may be JSON. */
function runProgram(name: string, words: string[], searcher: Searcher): { status: number | null; error?: Error } {
  const path = locateProgram(name, searcher)
  if (!path) return { status: null, error: new Error(`${name} was not found`) }
  const { file, args, options } = commandLine(path, words, searcher.env)
  return spawnSync(file, args, { ...options, stdio: ['ignore', 2, 2] })
}

/** `asked` is the user's choice, if they made one. Returns notes. */
export function settleSdk(
  { env }: SetupTarget,
  context: Context,
  asked: boolean | undefined,
  write: boolean,
): string[] {
  if (asked === false || (asked === undefined && !needsSdk(context))) return []
  if (!asked && !defaultsToClaude(context))
    return ['Children on Claude Code need the Claude Agent SDK. --install-sdk installs it, without its binary.']

  const { command, args, line } = sdkInstall(context.dataDir)
  if (!write) return [`For children on Claude Code, --write also runs this, unless you add --no-install-sdk: ${line}`]
  const { status, error } = runProgram(command, args, { env, workspace: context.workspace })
  if (status === 0)
    return ["The Claude Agent SDK is installed, for children on Claude Code. It is under Anthropic's terms."]
  const problem = `The host is set up, but npm could not install the Claude Agent SDK${error ? ` (${error.message})` : ''}, so no child can run on Claude Code. Mend that, and run: ${line}`
  if (asked) throw new Refusal('UNAVAILABLE', problem)
  return [problem]
}
