// A server's id names its process, so that a runtime which finds only the id in a log can tell that it has ended.
import { hash, randomUUID } from 'node:crypto'
import { readFileSync, readlinkSync } from 'node:fs'
import { isRunning } from './is-running.ts'

const ID = /@(\d+)\.(\w+)\.(\w+)$/

interface PidSpace {
  boot: string
  namespace: string
}

/** Where a process id has its meaning. Nothing if a sandbox hides that. */
function ownPidSpace(): PidSpace | undefined {
  if (process.platform !== 'linux') return { boot: '0', namespace: process.platform }
  try {
    const boot = hash('sha256', readFileSync('/proc/sys/kernel/random/boot_id')).slice(0, 8)
    return { boot, namespace: readlinkSync('/proc/self/ns/pid').replace(/\D/g, '') }
  } catch {
    return undefined
  }
}

export function newServerId(pid = process.pid): string {
  const space = ownPidSpace()
  return space ? `${randomUUID()}@${pid}.${space.boot}.${space.namespace}` : randomUUID()
}

/** True only where that is certain. */
export function hasEnded(server: string): boolean {
  const [, pid, boot, namespace] = ID.exec(server) ?? []
  const here = pid && ownPidSpace()
  if (!here) return false
  if (boot !== here.boot) return true
  return namespace === here.namespace && !isRunning(Number(pid))
}
