import { setTimeout } from 'node:timers/promises'
import { lockedOutByRoot } from '../runtime/contract/data-owner.ts'
import { isRunning } from '../runtime/util/is-running.ts'
import { Link, LinkLost } from './link.ts'
import { RuntimeSilent } from './silent-owner.ts'
import type { Welcome } from './wire.ts'

/** An exited process stays visible until its parent reaps it, which in a container may be never. */
const MAX_EXIT_MS = 2000

export type RuntimeStatus =
  { running: false } | { running: true; pid: number; version: string; embedded: boolean; agents: number }

async function linkIfRunning(dataDir: string): Promise<Link | undefined> {
  // Behind a folder that root has closed, no runtime would seem to run.
  const lockedOut = lockedOutByRoot(dataDir)
  if (lockedOut) throw lockedOut
  return Link.open(dataDir).catch((error) => (error instanceof LinkLost ? undefined : Promise.reject(error)))
}

function ifSilent(effect: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof RuntimeSilent ? new RuntimeSilent(`${error.detail} ${effect}`) : error
  }
}

/** Starts nothing and creates nothing. */
export async function runtimeStatus(dataDir: string): Promise<RuntimeStatus> {
  const link = await linkIfRunning(dataDir)
  if (!link) return { running: false }
  link.close()
  const { pid, version, embedded, agents } = link.welcome
  return { running: true, pid, version, embedded, agents }
}

/** Resolves once the runtime has settled its agents and given up its lock. Undefined if none was running. */
export async function stopRuntime(dataDir: string): Promise<Welcome | undefined> {
  const link = await linkIfRunning(dataDir).catch(ifSilent('It was not asked to stop.'))
  link?.stopRuntime()
  const saidBye = await link
    ?.whileAnswering(link.closed)
    .catch(ifSilent('It was asked to stop, and does so if it goes on.'))
    .finally(() => link.close())
  // One that was suspending or handing over has settled nothing, and its successor may be there.
  return saidBye === false ? stopRuntime(dataDir) : link?.welcome
}

export async function exitOf(pid: number): Promise<void> {
  const giveUp = performance.now() + MAX_EXIT_MS
  while (isRunning(pid) && performance.now() < giveUp) await setTimeout(10)
}
