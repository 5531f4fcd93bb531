// Shares a few threads among any number of scripts. A thread holds one VM, so ending it harms no other script. When
// threads run short, the script that has waited longest is parked as a copy of its memory.

import PQueue from 'p-queue'
import { checkRoomToLoad } from '../../../runtime/util/process-limits.ts'
import { patiently } from '../../../runtime/util/shortage.ts'
import type { Operations, Parked } from './machine.ts'
import { Thread } from './thread.ts'

export const MAX_THREADS = 6
/** A check is followed at once by its run, which then starts no second thread. */
const LINGER_MS = 5000

/** The place of one script's VM, or of work that leaves nothing behind. */
export interface Tenant {
  thread?: Thread
  parked?: Promise<Parked>
}

const turns = new PQueue({ concurrency: MAX_THREADS })
/** The threads that nobody is using, the longest idle first, each with the tenant whose VM it holds. */
const idle = new Map<Thread, { tenant?: Tenant; timer?: NodeJS.Timeout }>()
let busy = 0

async function threadFor(tenant: Tenant): Promise<Thread> {
  for (const thread of idle.keys()) if (thread.hasEnded) idle.delete(thread)
  const empty = [...idle].find(([, { tenant: other }]) => !other)?.[0]
  const thread = tenant.thread ?? empty ?? (idle.size + busy > MAX_THREADS ? [...idle.keys()][0] : undefined)
  if (!thread) return patiently(() => (checkRoomToLoad(), new Thread()))
  const { tenant: other, timer } = idle.get(thread) ?? {}
  clearTimeout(timer)
  idle.delete(thread)
  if (other && other !== tenant) {
    other.thread = undefined
    other.parked = thread.ask('park', {})
    // If that fails, it is the other script that is lost.
    if (!(await other.parked.then(Boolean, () => false))) return threadFor(tenant)
  }
  return thread
}

function release(thread: Thread, tenant?: Tenant): void {
  const end = (): void => {
    idle.delete(thread)
    void thread.end()
  }
  if (!thread.hasEnded) idle.set(thread, tenant ? { tenant } : { timer: setTimeout(end, LINGER_MS).unref() })
}

/** Gives `work` the tenant's thread, or one that holds no VM. It stays the tenant's if `work` sets `tenant.thread`. */
export function withThread<Result>(
  tenant: Tenant,
  work: (thread: Thread) => Promise<Result>,
  priority = 0,
): Promise<Result> {
  const run = async (): Promise<Result> => {
    busy++
    let thread: Thread | undefined
    try {
      thread = await threadFor(tenant)
      return await work(thread)
    } finally {
      busy--
      if (thread) release(thread, tenant.thread && tenant)
    }
  }
  return turns.add(run, { priority })
}

/** For what needs no script's VM. It goes first, since a caller may be waiting for its receipt. */
export function askAnyThread<Name extends 'parse' | 'evaluate'>(
  name: Name,
  request: Parameters<Operations[Name]>[0],
  cpuSeconds: number,
): Promise<Awaited<ReturnType<Operations[Name]>>> {
  return withThread({}, (thread) => thread.ask(name, request, cpuSeconds), 1)
}

/** Frees the tenant's VM. A thread that is running it is ended. */
export async function vacate(tenant: Tenant): Promise<void> {
  const { thread } = tenant
  tenant.thread = undefined
  tenant.parked = undefined
  if (!thread) return
  if (idle.delete(thread)) release(thread)
  else await thread.end()
}
