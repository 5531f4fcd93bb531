// Gathers what each call tells the runtime about its caller: workspace, settings and environment.
import { existsSync, statSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import { processRights } from '../runtime/contract/process-rights.ts'
import { isSecretName } from '../runtime/contract/secrets.ts'
import type { Context, Sandbox, SettingsInput } from '../runtime/contract/settings.ts'
import { type Environment, foldedName, variable, withFoldedNames } from '../runtime/util/environment.ts'
import { newServerId } from '../runtime/util/server-id.ts'
import { isWithin } from '../runtime/util/paths.ts'
import { type Locations, locationsOf } from './locations.ts'
import { type Reading, readingOf } from './settings-file.ts'
import { findWorkspace, likelyWorkspace, projectOf, type Workspace } from './workspace.ts'

export interface ContextOptions {
  env: Environment
  cwd: string
  /** The host's root folders, as paths. */
  roots?: () => Promise<string[]>
  overrides?: SettingsInput
  role?: Context['role']
}

// File times advance in ticks of several milliseconds, so a stat cannot vouch for a file this fresh.
const TICK_MS = 50

export interface ContextSource {
  /** Gives the same object until the settings change, and rejects with `BAD_CONFIG` while anything is wrong. */
  (): Promise<Context>
  /** The same without asking the host for its folder, so it may be for another workspace than the first call finds. */
  peek(): Context
  /** Reads no settings. */
  workspace: () => Promise<Workspace>
}

/** Throws nothing itself, so a server with broken settings still starts. */
export function contextSource({ env: given, cwd, roots, overrides, role }: ContextOptions): ContextSource {
  const [server, hostPid, rights] = [newServerId(), process.ppid, processRights()]
  const env = withFoldedNames(definedIn(given))
  let locations: Locations | undefined
  let finding: Promise<Workspace> | undefined
  let found: Workspace | undefined
  let last: { stamp?: string; context: Context } | undefined

  function contextIn({ workspace, notes }: Workspace): Context {
    const { dataDir, settingsFile } = (locations ??= locationsOf(env, cwd))
    const fileStamp = stampOf(settingsFile)
    const stamp = fileStamp && `${fileStamp} ${workspace}`
    if (last && stamp !== undefined && stamp === last.stamp) return last.context
    const depth = depthOf(env)
    const reading = readingOf(env, { cwd, overrides, project: projectOf(workspace, dataDir) })
    const context = {
      server,
      hostPid,
      processRights: rights,
      role,
      workspace,
      dataDir,
      settingsFile,
      depth,
      env: withoutOthersKeys(env, reading),
      settings: reading.settings,
      notes: [...notes, ...reading.notes],
    }
    last = { stamp, context: last && isDeepStrictEqual(context, last.context) ? last.context : context }
    return last.context
  }

  async function workspace(): Promise<Workspace> {
    if (found && locations && !existsSync(found.workspace)) {
      // Only the scratch workspace comes with notes. It went with a deleted data directory, and is made anew.
      if (found.notes.length > 0) finding = undefined
      else if (isWithin(found.workspace, locations.dataDir)) throw goneWithData(found.workspace)
    }
    // Found once: children belong to a workspace, and would be out of reach if it moved.
    finding ??= findWorkspace(env, cwd, roots).catch((error: unknown) => {
      finding = undefined
      throw error
    })
    const isFirst = found === undefined
    found = await finding
    // What `peek` kept lacks the workspace's notes.
    if (isFirst && last) last.stamp = undefined
    return found
  }

  const peek = (): Context => contextIn(found ?? { workspace: likelyWorkspace(env, cwd) ?? cwd, notes: [] })
  return Object.assign(async () => contextIn(await workspace()), { peek, workspace })
}

/** A new runtime would make the data directory again, and with it the old path. */
function goneWithData(workspace: string): Refusal {
  return new Refusal(
    'UNAVAILABLE',
    `The workspace ${workspace} was moved or deleted, with the data directory in it, and its agents were stopped. Put it back, or open the host where it is now.`,
  )
}

export function ceilingNow({ env, workspace, dataDir, settingsFile }: Context): Sandbox | undefined {
  // The path may have been relative to the server's folder.
  const named = variable(env, 'SUBAGENT_CONFIG') === undefined ? env : { ...env, SUBAGENT_CONFIG: settingsFile }
  try {
    return readingOf(named, { cwd: workspace, project: projectOf(workspace, dataDir) }).settings.sandbox
  } catch {
    return undefined
  }
}

/** The runtime withholds from children the keys that its settings name, and it is not sent other projects' settings. */
function withoutOthersKeys(env: Record<string, string>, { settings, keyNames }: Reading): Record<string, string> {
  const used = JSON.stringify(settings).split(/\W+/).map(foldedName)
  const others = keyNames.filter((name) => !isSecretName(name) && !used.includes(name))
  return Object.fromEntries(Object.entries(env).filter(([name]) => !others.includes(name)))
}

/** A fingerprint of the file. Undefined if it changed too recently to trust its times. */
function stampOf(file: string): string | undefined {
  try {
    const stats = statSync(file, { bigint: true, throwIfNoEntry: false })
    if (!stats) return 'ENOENT'
    if (Date.now() - Number(stats.ctimeMs) < TICK_MS) return undefined
    return [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join()
  } catch (error) {
    return errnoOf(error)
  }
}

export function depthOf(env: Environment): number {
  const depth = variable(env, 'SUBAGENT_PARENT_DEPTH') ?? '0'
  if (/^\d{1,9}$/.test(depth)) return Number(depth)
  const fix = 'The runtime sets it for its children: remove it from your own configuration.'
  throw new Refusal('BAD_CONFIG', `SUBAGENT_PARENT_DEPTH is "${depth}", which is not a whole number. ${fix}`)
}

function definedIn(env: Environment): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined))
}
