// Connects a user's program to the runtime. Its process is not ours, so it hosts no runtime and prints nothing.

import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { depthOf } from '../config/context.ts'
import { dataDirOf } from '../config/data-dir.ts'
import { contextFor, environmentFor, type RuntimeOptions } from '../config/library-options.ts'
import { locationsOf } from '../config/locations.ts'
import { RuntimeClient } from '../daemon/client.ts'
import { releaseOf } from '../daemon/entry.ts'
import { launchRuntime, withholdNodeFlags } from '../daemon/launch.ts'
import { runtimeDirOf } from '../daemon/no-sockets.ts'
import type { Release } from '../daemon/wire.ts'
import type { Service } from '../runtime/contract/api.ts'
import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { BIN, buildIn, IS_SOURCE, OWN_BUILD, OWN_FOLDER, packageFolder } from '../runtime/util/build.ts'
import { variable } from '../runtime/util/environment.ts'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { keepBuild, keptEntry } from '../runtime/util/kept-build.ts'
import { withWhereabouts } from './whereabouts/news.ts'

export interface ProgramConnection {
  /** It keeps the last settings that could be read. */
  service: Service
  /** Throws while the settings are wrong. */
  checkSettings(): void
  close(): void
}

/** Older than any, since it could not replace a runtime that it sent away. */
const NO_RELEASE: Release = { version: '0', builtAt: 0 }

function warn(note: string): void {
  process.emitWarning(note, 'SubagentWarning')
}

/** In a program's own bundle, the files beside this code are that program's, and may well include a `server.js`. */
function isBundled(): boolean {
  return !IS_SOURCE && OWN_BUILD?.files?.[BIN] === undefined
}

function installedBin(): string {
  const folder = ifPossible(() => join(packageFolder('subagent-mcp', OWN_FOLDER), 'dist'))
  if (folder !== undefined && buildIn(folder)) return join(folder, BIN)
  throw new Refusal(
    'UNAVAILABLE',
    'No runtime is running, and this program cannot launch one, since subagent-mcp is bundled into it and is not installed beside it. Mark that package as external in the bundler, or run "subagent-mcp runtime start" first.',
  )
}

/** A sandbox on Linux mounts an empty folder over what it hides, and one on macOS denies it. */
function isHidden(folder: string): boolean {
  try {
    readdirSync(folder)
    return statSync(folder).dev !== statSync(`${folder}/..`).dev
  } catch (error) {
    return errnoOf(error) === 'EPERM' || errnoOf(error) === 'EACCES'
  }
}

/** On Linux a runtime would start in the empty folder, know no earlier call, and be lost when the command ends. */
function checkNotSandboxed(options: RuntimeOptions): void {
  const { env } = process
  if (depthOf(env) === 0 || (variable(env, 'SUBAGENT_SANDBOX') ?? 'full-access') === 'full-access') return
  const dataDir = dataDirOf(environmentFor(options), process.cwd())
  if (dataDir !== dataDirOf(env, process.cwd()) || !isHidden(dataDir)) return
  throw new Refusal(
    'UNAUTHORIZED',
    `This program runs in a subagent's sandbox, which hides the shared runtime in ${dataDir}. Use that agent's subagent or workflow tool, run the program outside the sandbox, or pass a dataDir of your own.`,
  )
}

/** Resolves once a runtime has taken the program's settings. */
export async function connectProgram(options: RuntimeOptions): Promise<ProgramConnection> {
  checkNotSandboxed(options)
  const source = contextFor(options)
  // The process that started the program is no host, to be woken for its notices.
  const withoutHost = (whole: Context): Context => ({ ...whole, hostPid: undefined })
  let read = await source()
  let current = withoutHost(read)
  async function context(): Promise<Context> {
    const latest = await source().catch(() => read)
    if (latest !== read) [read, current] = [latest, withoutHost(latest)]
    return current
  }

  async function launch(dataDir: string): Promise<Release | undefined> {
    if (locationsOf(current.env).runtime === 'embedded') {
      throw new Refusal(
        'BAD_CONFIG',
        'No runtime is running, and SUBAGENT_RUNTIME=embedded forbids launching one. Unset that variable, or call createRuntime.',
      )
    }
    return launchRuntime(isBundled() ? installedBin() : keptEntry(dataDir), dataDir, warn)
  }

  const entry = isBundled() ? undefined : (): string => keepBuild(current.dataDir, { isQuick: true }).entry
  if (!IS_SOURCE) withholdNodeFlags()
  const release = entry ? releaseOf(entry()) : NO_RELEASE
  const client = new RuntimeClient({ release, entry, context, launch, onNote: warn })
  const service = withWhereabouts(client.service, async () => ({
    ...current,
    dataDir: await runtimeDirOf(current.dataDir),
  }))
  try {
    await service.markRead({ noticeIds: [] })
  } catch (error) {
    client.close()
    throw error
  }
  return { service, checkSettings: () => void source.peek(), close: () => client.close() }
}
