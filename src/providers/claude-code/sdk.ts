// Loads the Claude Agent SDK. It is not a dependency of this package, so the part that we call is typed here.

import type { ChildProcess } from 'node:child_process'
import { existsSync, realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import * as z from 'zod'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { answerTo } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import {
  comesByDownload,
  downloadedSdk,
  findSdk,
  held,
  howToGetSdk,
  isUsableSdk,
  SDK,
  sdkMissing,
  whyTooOld,
} from './install.ts'

export interface Query extends AsyncIterable<unknown> {
  interrupt(options: { cancelQueued: true }): Promise<unknown>
  /** Each key replaces the one that the program started with. */
  applyFlagSettings(settings: JsonObject): Promise<void>
  /** Ends the program's input. */
  close(): void
  /** These two are not part of its stable interface. */
  usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET?(options: { skipBehaviors: true }): Promise<unknown>
  getSettings?(): Promise<unknown>
}

export type Spawn = (options: { args: string[]; env: Record<string, string | undefined> }) => ChildProcess

export interface Sdk {
  query(call: { prompt: AsyncIterable<JsonObject>; options: JsonObject & { spawnClaudeCodeProcess: Spawn } }): Query
  resolveSettings(options: { cwd: string; settingSources: [] }): Promise<unknown>
}

const isFunction = (value: unknown): boolean => typeof value === 'function'
const exported = z.object({
  query: z.custom<Sdk['query']>(isFunction),
  resolveSettings: z.custom<Sdk['resolveSettings']>(isFunction),
})

let heldSdk: Sdk | undefined

async function importSdk(manifest: string): Promise<Sdk> {
  const tooOld = whyTooOld(manifest)
  if (tooOld) throw new Error(tooOld)
  // Resolve links first: Node's resolver fails to follow them if the last file that it examined was a socket.
  return importFile(createRequire(realpathSync.native(manifest)).resolve(`${SDK}/core`))
}

async function importFile(file: string): Promise<Sdk> {
  return exported.parse(await import(pathToFileURL(file).href))
}

async function loadDownloaded(context: Context): Promise<Sdk> {
  const file = downloadedSdk(context.dataDir)
  const registry = answerTo(context.env, 'sdk_registry')
  if (registry && !existsSync(file)) await (await import('./download.ts')).downloadSdk(registry, context)
  return importFile(file).catch((error: unknown) => {
    const fix = 'Delete that file, and it is downloaded again.'
    throw new Refusal('NO_PROVIDER', `The Claude Agent SDK at ${file} cannot be used: ${messageOf(error)}. ${fix}`)
  })
}

/** An SDK beside us goes when our install does, and it brings too many packages to copy. So it is loaded ahead. */
export async function holdSdk(manifest: string): Promise<void> {
  heldSdk = await importSdk(manifest)
  held.manifest = manifest
}

export async function loadSdk(context: Context): Promise<Sdk> {
  const manifest = findSdk(context.dataDir)
  if (heldSdk && manifest === held.manifest) return heldSdk
  if (!isUsableSdk(manifest) && comesByDownload(context)) return loadDownloaded(context)
  if (!manifest) throw new Refusal('NO_PROVIDER', sdkMissing(context))
  try {
    return await importSdk(manifest)
  } catch (error) {
    throw new Refusal(
      'NO_PROVIDER',
      `The Claude Agent SDK at ${manifest} cannot be used: ${messageOf(error)}. ${howToGetSdk(context)}`,
    )
  }
}
