// The runtime's end of its runners: it has them started by a process with the right rights, and holds their connections.

import type { Socket } from 'node:net'
import * as z from 'zod'
import { processRights } from '../../runtime/contract/process-rights.ts'
import { type RunnerLauncher, RunnerLost, type RunnerProcess } from '../../runtime/contract/runner.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { keptEntry } from '../../runtime/util/kept-build.ts'
import { onLines, parseJson } from '../../runtime/util/lines.ts'
import { onAwakeTicks } from '../awake.ts'
import { MAX_FRAME_CHARS, type RunnerLaunch } from '../wire.ts'
import { Channel } from './channel.ts'
import { launchRunner } from './launch.ts'
import { ACCEPTED, ALIVE, ALIVE_MS, FAULT } from './shared-state.ts'

/** After this its work goes on in another. It ends itself when it is let go on. */
const MAX_SILENT_MS = 20_000

const fault = z.object({ what: z.string(), stack: z.string() })

/** A server or a runner, which can start a process with its own rights. */
export interface Starter {
  rights: string
  /** Resolves with no failure if it is gone meanwhile. */
  launch(entry: string): Promise<RunnerLaunch>
}

interface Accepted extends RunnerProcess, Starter {
  isTaken: boolean
}

export class RunnerPool implements RunnerLauncher {
  readonly ownRights = processRights().exact
  private readonly servers = new Set<Starter>()
  private readonly runners = new Set<Accepted>()
  /** The rights of hosts that have no Node to start a runner with. */
  private readonly nodeless = new Set<string>()
  private readonly listeners: (() => void)[] = []

  constructor(private readonly dataDir: string) {}

  rightsOf({ processRights: rights }: Context): string {
    return rights && !this.nodeless.has(rights.exact) ? rights.exact : this.ownRights
  }

  canStart(rights: string): boolean {
    return this.starterFor(rights) !== undefined
  }

  onOffer(listener: () => void): void {
    this.listeners.push(listener)
  }

  /** Returns what takes the offer back. */
  offer(server: Starter): () => void {
    this.servers.add(server)
    for (const listener of this.listeners) listener()
    return () => void this.servers.delete(server)
  }

  async start(rights: string): Promise<RunnerProcess> {
    const spare = this.take(rights)
    if (spare) return spare
    const starter = this.starterFor(rights)
    const { failure, hasNoNode } = (await starter?.launch(keptEntry(this.dataDir))) ?? {}
    const started = this.take(rights)
    if (started) return started
    if (hasNoNode) this.nodeless.add(rights)
    const lost = new RunnerLost(failure === undefined ? 'ended as it started' : `could not start (${failure})`)
    lost.isFinal = failure !== undefined && !hasNoNode
    lost.isExplained = hasNoNode === true || this.starterFor(rights) !== starter || !starter
    throw lost
  }

  /** Takes over the connection of a runner that has said hello. */
  accept(socket: Socket, rights: string): void {
    const channel = new Channel({ send: (line) => void socket.write(`${line}\n`) })
    const ended = deferred<Awaited<RunnerProcess['ended']>>()
    const end = (why?: z.infer<typeof fault>): void => {
      if (!this.runners.delete(runner)) return
      socket.destroy()
      stopWatching()
      const lost = new RunnerLost(why?.what)
      ended.resolve({ lost, fault: why })
      // Whoever hears of the end first decides who is to blame.
      setImmediate(() => channel.close(lost))
    }
    const runner: Accepted = {
      rights,
      isTaken: false,
      ended: ended.promise,
      call: async (...args) => channel.call('serve', ...args),
      launch: (entry) => (channel.call('launch', entry) as Promise<RunnerLaunch>).catch(() => ({})),
      kill: () => end(),
    }
    let silentMs = 0
    const stopWatching = onAwakeTicks((ms) => {
      silentMs += ms
      if (silentMs > MAX_SILENT_MS) end({ what: `stood still for ${MAX_SILENT_MS / 1000} s`, stack: '' })
    }, ALIVE_MS)
    this.runners.add(runner)
    socket.on('close', () => end())
    onLines(socket, {
      maxChars: () => MAX_FRAME_CHARS,
      line(text) {
        silentMs = 0
        if (text.startsWith(FAULT)) end(fault.safeParse(parseJson(text.slice(FAULT.length))).data)
        else if (text !== ALIVE) channel.receive(text)
      },
      tooLong: () => end({ what: 'sent the runtime more than 64 MB at once', stack: '' }),
    })
    socket.write(`${ACCEPTED}\n`)
    for (const listener of this.listeners) listener()
  }

  /** Gives the next runtime a runner for each set of rights, since their hosts may have quit. */
  async passOn(entry: string): Promise<void> {
    const byRights = new Map([...this.runners].map((runner) => [runner.rights, runner]))
    byRights.delete(this.ownRights)
    await Promise.all([...byRights.values()].map((runner) => runner.launch(entry)))
  }

  close(): void {
    for (const runner of this.runners) runner.kill()
  }

  private take(rights: string): Accepted | undefined {
    const spare = [...this.runners].find((runner) => runner.rights === rights && !runner.isTaken)
    if (spare) spare.isTaken = true
    return spare
  }

  private starterFor(rights: string): Starter | undefined {
    if (this.nodeless.has(rights)) return undefined
    if (rights === this.ownRights) return this.self
    return [...this.servers, ...this.runners].find((each) => each.rights === rights)
  }

  private readonly self: Starter = { rights: this.ownRights, launch: (entry) => launchRunner(entry, this.dataDir) }
}
