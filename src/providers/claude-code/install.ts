// Finds the Claude Agent SDK, which the user installs separately because of its licence.

import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import { answerTo, inForm } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { BIN, INSTALL_FOLDER } from '../../runtime/util/build.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { isOlder } from '../subprocess/version.ts'

export const SDK = '@anthropic-ai/claude-agent-sdk'
/** The one that we install. `download.ts` has its checksum. */
export const SDK_VERSION = '0.3.358'
/** An older one drops `settingsDelivery`, and puts the user's login commands on a command line that others can read. */
const MIN_SDK_VERSION = '0.3.345'

/** Set once the SDK beside us is in memory, after which its files may go. */
export const held: { manifest?: string } = {}

function prefixOf(dataDir: string): string {
  return join(dataDir, 'claude-sdk')
}

/** Where `download.ts` puts it. */
export function downloadedSdk(dataDir: string): string {
  return join(prefixOf(dataDir), `sdk-${SDK_VERSION}.mjs`)
}

/** Whether the SDK is downloaded, or may be at its first use. */
export function comesByDownload({ dataDir, env }: Context): boolean {
  return answerTo(env, 'sdk_registry') !== undefined || existsSync(downloadedSdk(dataDir))
}

/**
 * The command that installs the SDK in the data directory, without its bundled `claude`. `line` is that command quoted
 * for a shell.
 */
export function sdkInstall(dataDir: string): { command: string; args: string[]; line: string } {
  const args = [
    'install',
    '--prefix',
    prefixOf(dataDir),
    '--omit=optional',
    '--ignore-scripts',
    `${SDK}@${SDK_VERSION}`,
  ]
  return { command: 'npm', args, line: ['npm', ...args.map(shellWord)].join(' ') }
}

/**
 * The path of the SDK's package.json. The data directory comes first, so that `sdkInstall` also overrides an old copy
 * that is installed beside us.
 */
export function findSdk(dataDir: string): string | undefined {
  return manifestIn([join(prefixOf(dataDir), 'node_modules')]) ?? held.manifest ?? sdkBesideUs()
}

export function sdkBesideUs(): string | undefined {
  const here = join(INSTALL_FOLDER, BIN)
  // Node's own search would go on above the data directory, and through NODE_PATH: either can lead into a workspace.
  return manifestIn((createRequire(here).resolve.paths(SDK) ?? []).filter((folder) => isWithin(dirname(folder), here)))
}

function manifestIn(folders: string[]): string | undefined {
  return folders.map((folder) => join(folder, SDK, 'package.json')).find((manifest) => existsSync(manifest))
}

/** Throws if the manifest cannot be read. */
export function whyTooOld(manifest: string): string | undefined {
  const { version } = z.object({ version: z.string() }).parse(JSON.parse(readFileSync(manifest, 'utf8')))
  if (!isOlder(version, MIN_SDK_VERSION)) return undefined
  return `it is version ${version}, and ${MIN_SDK_VERSION} or later is needed`
}

export function isUsableSdk(manifest: string | undefined): boolean {
  return manifest !== undefined && orElse(false, () => whyTooOld(manifest) === undefined)
}

export function hasUsableSdk(context: Context): boolean {
  return isUsableSdk(findSdk(context.dataDir)) || comesByDownload(context)
}

export function howToGetSdk({ dataDir, env }: Context): string {
  const field = inForm(env, 'sdk_registry')
  return field
    ? `To have it downloaded, give the address of an npm registry in ${field}.`
    : `Install it with: ${sdkInstall(dataDir).line}`
}

export function sdkMissing(context: Context): string {
  return `The Claude Agent SDK is not installed, and its licence keeps it out of this package. ${howToGetSdk(context)}`
}

function shellWord(word: string): string {
  if (/^[\w@=:./-]+$/.test(word)) return word
  return process.platform === 'win32' ? `"${word}"` : `'${word.replaceAll("'", String.raw`'\''`)}'`
}
