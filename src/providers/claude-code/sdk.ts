// Loads the Claude Agent SDK. It is not a dependency of this package, so the part that we call is typed here.

import type { ChildProcess } from 'node:child_process'
import { readFileSync, realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import * as z from 'zod'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { findSdk, SDK, SDK_VERSION, sdkInstall, sdkMissing } from './install.ts'

export interface Query extends AsyncIterable<unknown> {
  interrupt(): Promise<unknown>
  /** Ends the program's input. */
  close(): void
}

export type Spawn = (options: { args: string[]; env: Record<string, string | undefined> }) => ChildProcess

export interface Sdk {
  query(call: { prompt: AsyncIterable<JsonObject>; options: JsonObject & { spawnClaudeCodeProcess: Spawn } }): Query
}

const exported = z.object({ query: z.custom<Sdk['query']>((value) => typeof value === 'function') })

export async function loadSdk(dataDir: string): Promise<Sdk> {
  const manifest = findSdk(dataDir)
  if (!manifest) throw new Refusal('NO_PROVIDER', sdkMissing(dataDir))
  try {
    const { version } = z.object({ version: z.string() }).parse(JSON.parse(readFileSync(manifest, 'utf8')))
    // An older version silently drops the options that it does not know, including those of the sandbox.
    if (version.localeCompare(SDK_VERSION, 'en', { numeric: true }) < 0)
      throw new Error(`it is version ${version}, and ${SDK_VERSION} or later is needed`)
    // Resolve links first: Node's resolver fails to follow them if the last file that it examined was a socket.
    const entry = createRequire(realpathSync.native(manifest)).resolve(`${SDK}/core`)
    return exported.parse(await import(pathToFileURL(entry).href))
  } catch (error) {
    throw new Refusal(
      'NO_PROVIDER',
      `The Claude Agent SDK at ${manifest} cannot be used: ${messageOf(error)}. Install it with: ${sdkInstall(dataDir).line}`,
    )
  }
}
