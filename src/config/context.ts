// Gathers what each call tells the runtime about its caller: workspace, settings and environment.
import { randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import type { Context, Settings, SettingsInput } from '../runtime/contract/settings.ts'
import { type Environment, variable } from '../runtime/util/environment.ts'
import { type Locations, locationsOf } from './locations.ts'
import { readSettings } from './settings-file.ts'
import { findWorkspace, type Workspace } from './workspace.ts'

export interface ContextOptions {
  env: Environment
  cwd: string
  /** The host's root folders, as paths. */
  roots?: () => Promise<string[]>
  overrides?: SettingsInput
}

// File times advance in ticks of several milliseconds, so a stat cannot vouch for a file this fresh.
const TICK_MS = 50

/**
 * Throws nothing itself, so a server with broken settings still starts. The function that it returns
 * gives the same object until the settings change, and rejects with `BAD_CONFIG` while anything is wrong.
 */
export function contextSource({ env: given, cwd, roots, overrides }: ContextOptions): () => Promise<Context> {
  const server = randomUUID()
  const env = definedIn(given)
  const currentReading = readingSource({ env, cwd, overrides })
  let locations: Locations | undefined
  let found: Promise<Workspace> | undefined
  let last: { reading: Reading; context: Context } | undefined

  return async () => {
    locations ??= locationsOf(env, cwd)
    const { dataDir, settingsFile } = locations
    const depth = depthOf(env)
    const reading = currentReading()
    // Found once: children belong to a workspace, and would be out of reach if it moved.
    found ??= findWorkspace(env, cwd, roots).catch((error: unknown) => {
      found = undefined
      throw error
    })
    const { workspace, notes: workspaceNotes } = await found
    if (last?.reading !== reading) {
      const { settings } = reading
      const notes = [...workspaceNotes, ...reading.notes]
      const context = { server, hostPid: process.ppid, workspace, dataDir, env, settings, settingsFile, depth, notes }
      last = { reading, context }
    }
    return last.context
  }
}

/** Reads the settings without looking for a workspace. Gives the same object until they change. */
export function settingsSource(options: Omit<ContextOptions, 'roots'>): () => Settings {
  const currentReading = readingSource(options)
  return () => currentReading().settings
}

interface Reading {
  settings: Settings
  /** The parts of the file that are not used. */
  notes: string[]
}

function readingSource({ env, cwd, overrides }: Omit<ContextOptions, 'roots'>): () => Reading {
  let file: string | undefined
  let last: { stamp?: string; reading: Reading } | undefined
  return () => {
    file ??= locationsOf(env, cwd).settingsFile
    const stamp = stampOf(file)
    if (last && stamp !== undefined && stamp === last.stamp) return last.reading
    const notes: string[] = []
    const reading = { settings: readSettings(env, { cwd, overrides, note: (text) => notes.push(text) }), notes }
    last = { stamp, reading: last && isDeepStrictEqual(reading, last.reading) ? last.reading : reading }
    return last.reading
  }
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

function depthOf(env: Environment): number {
  const depth = variable(env, 'SUBAGENT_PARENT_DEPTH') ?? '0'
  if (/^\d{1,9}$/.test(depth)) return Number(depth)
  const fix = 'The runtime sets it for its children: remove it from your own configuration.'
  throw new Refusal('BAD_CONFIG', `SUBAGENT_PARENT_DEPTH is "${depth}", which is not a whole number. ${fix}`)
}

function definedIn(env: Environment): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined))
}
