// Hands live work over to a newer release: starts its runtime, and gives that the keys which only this one has.

import { readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { messageOf } from '../runtime/contract/errors.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { rmSync } from '../runtime/util/busy-files.ts'
import { isRunning } from '../runtime/util/is-running.ts'
import { isKeptEntry, keptEntry } from '../runtime/util/kept-build.ts'
import { parseJson } from '../runtime/util/lines.ts'
import { withinAwake } from './awake.ts'
import { REFUSAL_ON_STDOUT, RUNTIME_ARGUMENT, SUCCESSOR } from './entry.ts'
import { launchRole, launchRuntime } from './launch.ts'
import { Link } from './link.ts'
import { usesFifos } from './no-sockets.ts'
import { runDirectoryOf } from './run-directory.ts'
import { isNewer, isSameRelease, type Release, release as releaseShape } from './wire.ts'

/** Turns stand still while the successor loads. */
const LOAD_MS = 15_000
/** For the next runtime to take the lock once it is free. */
const ARRIVAL_MS = 10_000
const PASSING_MS = 30_000
const LOOK_MS = 10
/** After a try that held turns in vain, they run this many times as long before the next. */
const RUN_PER_HOLD = 4

export interface Predecessor {
  dataDir: string
  release: Release
  /** Otherwise it is embedded, and the newer server must start the next runtime itself. */
  launches: boolean
  warn: (entry: unknown) => void
}

export class Succession {
  /** The newest release that has said hello, if that is newer than this one. */
  newer?: Release
  private trying?: Promise<boolean>
  private nextTryAt = 0
  private failed?: Release
  private successor?: Release
  private successorPid?: number
  /** Names a release from its launch until it serves, so that no later runtime gives work to one that cannot run. */
  private readonly trial: string

  constructor(private readonly own: Predecessor) {
    this.trial = join(runDirectoryOf(own.dataDir), 'successor')
  }

  hear(theirs: Release | undefined): void {
    if (theirs && isNewer(theirs, this.newer ?? this.own.release)) this.newer = theirs
  }

  /** True if the work stands still and the successor is ready for the lock. Otherwise the work goes on. */
  try(pause: (prepare: () => Promise<boolean>) => Promise<boolean>): Promise<boolean> {
    const { newer } = this
    const began = performance.now()
    if (this.trying) return this.trying
    if (!newer || began < this.nextTryAt || this.hasFailed(newer)) return Promise.resolve(false)
    this.trying = pause(() => this.launch(newer)).then((isReady) => {
      if (isReady) return this.noteTrial(newer)
      this.dismissSuccessor()
      this.nextTryAt = performance.now() + RUN_PER_HOLD * (performance.now() - began)
      this.trying = undefined
      return false
    })
    return this.trying
  }

  /** Once the lock is free. Resolves when the next runtime serves, with its bin, or when none is coming. */
  async arrival(): Promise<string | undefined> {
    const { dataDir, warn } = this.own
    const link = await this.nextRuntime(() => this.successorPid === undefined || isRunning(this.successorPid))
    link?.close()
    if (link) {
      rmSync(this.trial, { force: true })
      return this.successor?.entry
    }
    warn(`the runtime of ${this.newer?.version} did not take over, so this release goes on with the work`)
    this.dismissSuccessor()
    return this.own.launches ? (await launchRuntime(keptEntry(dataDir), dataDir).catch(warn))?.entry : undefined
  }

  /** Connects in the name of each server that has quit, which is all that its work needs to go on. */
  async passOn(contexts: Context[]): Promise<void> {
    const pass = async (context: Context): Promise<void> => {
      const link = await this.nextRuntime()
      if (!link) throw new Error('no runtime answered')
      await link.configure(context).finally(() => link.close())
    }
    const warn = (error: unknown): void => this.own.warn(`work waits for a server that has quit: ${messageOf(error)}`)
    await withinAwake(PASSING_MS, Promise.all(contexts.map((context) => pass(context).catch(warn))))
  }

  private async nextRuntime(isComing = (): boolean => true): Promise<Link | undefined> {
    for (let looks = ARRIVAL_MS / LOOK_MS; looks > 0; looks--) {
      const link = await Link.open(this.own.dataDir).catch(() => undefined)
      if (link || !isComing()) return link
      await setTimeout(LOOK_MS)
    }
    return undefined
  }

  private async launch(newer: Release): Promise<boolean> {
    const { dataDir, release, launches, warn } = this.own
    const entry = this.entryOf(newer)
    this.successor = { ...newer, entry }
    if (!launches) return true
    try {
      if (entry === undefined) throw new Error('its server names no copy of its build in the data directory')
      const args = [RUNTIME_ARGUMENT, dataDir, REFUSAL_ON_STDOUT, SUCCESSOR]
      const { pid, said, failure } = await launchRole({ entry, args, cwd: dataDir, readyMs: LOAD_MS })
      const launched = releaseShape.safeParse(said).data
      if (!launched) throw new Error(failure ?? 'it ended at once')
      this.successor = launched
      this.successorPid = pid
      if (!isNewer(launched, release)) throw new Error(`${entry} is no longer a newer release`)
      return true
    } catch (error) {
      this.failed = newer
      warn(`keeps its work, since the runtime of ${newer.version} could not start: ${messageOf(error)}`)
      return false
    }
  }

  /** It will run with this runtime's rights and those of its runners, so a server may name only a kept build. */
  private entryOf({ entry }: Release): string | undefined {
    const { dataDir } = this.own
    const folders = usesFifos(dataDir) ? [dataDir, dirname(dataDir)] : [dataDir]
    return entry !== undefined && folders.some((folder) => isKeptEntry(folder, entry)) ? entry : undefined
  }

  private dismissSuccessor(): void {
    try {
      if (this.successorPid) process.kill(this.successorPid, 'SIGKILL')
    } catch {
      // It has ended by itself.
    }
    this.successorPid = undefined
  }

  private noteTrial({ version, builtAt }: Release): true {
    try {
      writeFileSync(this.trial, JSON.stringify({ version, builtAt }), { mode: 0o600 })
    } catch {
      // A full disk costs only the memory of a failure.
    }
    return true
  }

  private hasFailed(newer: Release): boolean {
    try {
      this.failed ??= releaseShape.parse(parseJson(readFileSync(this.trial, 'utf8')))
    } catch {
      return false
    }
    return isSameRelease(this.failed, newer)
  }
}
