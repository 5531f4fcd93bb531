import { resolve } from 'node:path'
import { Refusal } from '../contract/errors.ts'
import { settingsPlace } from '../contract/extension-form.ts'
import { whyNotOnShare } from '../contract/network-shares.ts'
import type { Errand } from '../contract/provider.ts'
import {
  type AgentDefinition,
  type Context,
  defaultSandboxOf,
  describeLimit,
  isWider,
  narrower,
  type Sandbox,
} from '../contract/settings.ts'
import { allowsTool } from '../contract/tool-filter.ts'
import { variable } from '../util/environment.ts'
import { whyNoFile, withDriveLetter, withoutLongPrefix } from '../util/path-spellings.ts'
import { isWithin, realFolder } from '../util/paths.ts'
import { normalizeWord } from '../util/spelling.ts'
import type { Requester } from './requester.ts'

// What a new child may do. A named agent is held to its caller's rights; a call that asks for more is refused.

const MAX_CHECK_CHARS = 10_000

export function sandboxOf({ context, agent, workflow }: Requester): Sandbox {
  return narrower(context.settings.sandbox, workflow?.sandbox ?? agent?.rights.sandbox ?? 'full-access')
}

function howToRaise(context: Context): string {
  const { env, settings, settingsFile } = context
  const given = variable(env, 'SUBAGENT_SANDBOX')
  return given !== undefined && normalizeWord(given) === normalizeWord(settings.sandbox)
    ? `The user can raise SUBAGENT_SANDBOX, which overrides "sandbox" in ${settingsFile}.`
    : `The user can raise "sandbox" in ${settingsPlace(context)}.`
}

export function grantSandbox(
  caller: Requester,
  named: AgentDefinition | undefined,
  asked: Sandbox | undefined,
): Sandbox {
  const { settings } = caller.context
  const most = narrower(sandboxOf(caller), named?.sandbox ?? 'full-access')
  if (asked === undefined) return narrower(most, named?.defaultSandbox ?? defaultSandboxOf(settings))
  // Like an agent file, a saved script may have come with the repository, and its caller need not have read it.
  if (caller.workflow?.hasSavedCode && !isWider(asked, most) && isWider(asked, defaultSandboxOf(settings))) {
    throw new Refusal(
      'UNAUTHORIZED',
      `A saved script gets no more than the default sandbox, "${defaultSandboxOf(settings)}". To have "${asked}", read it and pass its text as script.`,
    )
  }
  if (!isWider(asked, most)) return asked
  const fix = isWider(asked, settings.sandbox)
    ? howToRaise(caller.context)
    : 'A child gets no more than its parent and its named agent have.'
  throw new Refusal(
    'UNAUTHORIZED',
    `sandbox "${asked}" is wider than "${most}", the most allowed here. Ask for no more. ${fix}`,
  )
}

export function grantDepth(
  { context, agent, workflow }: Requester,
  caps: (number | undefined)[],
): { depth: number; maxDepth?: number } {
  const depth = (workflow?.depth ?? agent?.header.depth ?? context.depth) + 1
  const cap = Math.min(agent?.rights.maxDepth ?? Infinity, ...caps.map((each) => each ?? Infinity))
  const limit = context.settings.limits.maxDepth
  if (depth <= Math.min(cap, limit)) return { depth, ...(cap < Infinity && { maxDepth: cap }) }
  const source = cap < limit ? `the maxDepth of ${cap} that was set for this work` : describeLimit('maxDepth', context)
  throw new Refusal('DEPTH_EXCEEDED', `A new agent would be at depth ${depth}, past ${source}. Do the work yourself.`)
}

/** `problem` says why no command could run for the child. */
export function grantCheck({ agent }: Requester, check: string, problem: string | undefined): void {
  if (check.trim() === '' || check.includes('\0') || check.length > MAX_CHECK_CHARS) {
    const why = check.trim() === '' ? 'is blank' : `has a NUL or over ${MAX_CHECK_CHARS} characters`
    throw new Refusal('INVALID_ARGUMENT', `check ${why}. Give a command such as "npm test", or leave check out.`)
  }
  if (!allowsTool(agent?.descriptor.toolFilter, 'shell'))
    throw new Refusal('UNAUTHORIZED', 'check runs a command, and you have no shell tool. Leave check out.')
  if (problem !== undefined)
    throw new Refusal('UNSUPPORTED_CAPABILITY', `check cannot run, because ${problem} Or leave check out.`)
}

export function grantAttaching({ agent }: Requester): void {
  if (!allowsTool(agent?.descriptor.toolFilter, 'read_file'))
    throw new Refusal('UNAUTHORIZED', 'files are read in your name, and you have no read_file tool. Leave files out.')
}

export async function grantErrand({ agent }: Requester, errand: Errand): Promise<void> {
  const why = await agent?.whyNot(errand)
  if (why !== undefined) throw new Refusal('UNAUTHORIZED', why)
}

/** Refuses a caller that may not write. Returns the folder in which it may, or nothing if that is not narrowed. */
export function grantLanding(caller: Requester): string | undefined {
  const descriptor = caller.agent?.descriptor
  const sandbox = sandboxOf(caller)
  if (sandbox === 'read-only') {
    const fix = descriptor ? 'Name the branch to your parent.' : howToRaise(caller.context)
    throw new Refusal('UNAUTHORIZED', `Your sandbox is read-only, so you may neither land nor discard a branch. ${fix}`)
  }
  if (!['write_file', 'edit_file', 'shell'].some((tool) => allowsTool(descriptor?.toolFilter, tool)))
    throw new Refusal(
      'UNAUTHORIZED',
      'You have no tool that writes, so you may neither land nor discard a branch. Name it to your parent.',
    )
  return sandbox === 'full-access' ? undefined : descriptor?.cwd
}

export function grantCwd(caller: Requester, asked: string | undefined, sandbox: Sandbox): string {
  const { workspace, dataDir } = caller.context
  const own = caller.agent?.descriptor.cwd
  const path = resolve(own ?? workspace, withDriveLetter(withoutLongPrefix(asked ?? '.')))
  const why = whyNoFile(path) ?? whyNotOnShare(path, caller.context)
  if (why !== undefined) throw new Refusal('UNAUTHORIZED', `cwd ${path} cannot be used: ${why}`)
  const cwd = realFolder(path)
  if (cwd === undefined)
    throw new Refusal('INVALID_ARGUMENT', `cwd ${path} is not an existing folder. Correct it, or leave it out.`)
  const data = realFolder(dataDir) ?? dataDir
  const here = own ?? workspace
  // The data directory may lie in the workspace, and holds other agents' worktrees.
  if (isWithin(data, cwd) && !(isWithin(data, here) && isWithin(here, cwd))) {
    throw new Refusal('UNAUTHORIZED', `cwd ${cwd} is in subagent-mcp's data directory. Choose another folder.`)
  }
  if (own !== undefined && isWithin(own, cwd)) return cwd
  if (own !== undefined && sandbox !== 'read-only' && sandboxOf(caller) !== 'full-access') {
    throw new Refusal(
      'UNAUTHORIZED',
      `cwd ${cwd} is outside ${own}, where you may write. Choose a folder under it, or sandbox "read-only".`,
    )
  }
  checkAllowed(caller.context, cwd)
  return cwd
}

function checkAllowed(context: Context, cwd: string): void {
  const { workspace, settings } = context
  if (isWithin(workspace, cwd) || settings.allowedRoots.some((root) => isWithin(realFolder(root) ?? root, cwd))) return
  throw new Refusal(
    'UNAUTHORIZED',
    `cwd ${cwd} is outside the workspace ${workspace}. The user can add it to "allowedRoots" in ${settingsPlace(context)}.`,
  )
}

/** Refuses a follow-up whose folder the user no longer allows. A worktree is always allowed. */
export function checkStillAllowed(context: Context, cwd: string): void {
  if (!isWithin(realFolder(context.dataDir) ?? context.dataDir, cwd)) checkAllowed(context, cwd)
}
