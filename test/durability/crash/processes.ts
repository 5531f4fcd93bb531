// A round's processes, however they were detached: each has the round's own folder on its PATH.

import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { errnoOf } from '../../../src/runtime/contract/errors.ts'

export const markerOf = (root: string) => join(root, 'bin')

function argumentsOf(pid: number) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')
  } catch {
    return []
  }
}

/** Finds none where there is no /proc. */
export function processesOf(root: string) {
  const { stdout } = spawnSync('sh', ['-c', 'grep -lsFf - /proc/[0-9]*/environ'], {
    input: markerOf(root),
    encoding: 'utf8',
  })
  return (stdout.match(/\d+/g) ?? []).map(Number).map((pid) => ({ pid, args: argumentsOf(pid) }))
}

/** A process may have ended since it was found. */
export function signal(pids: number[], name: NodeJS.Signals) {
  for (const pid of pids) {
    try {
      process.kill(pid, name)
    } catch (error) {
      if (errnoOf(error) !== 'ESRCH') throw error
    }
  }
}

/** Stops them all, also those that were started meanwhile, and returns their ids. */
export function freeze(root: string) {
  const frozen = new Set<number>()
  for (;;) {
    const found = processesOf(root).flatMap(({ pid }) => (frozen.has(pid) ? [] : [pid]))
    if (found.length === 0) return [...frozen]
    signal(found, 'SIGSTOP')
    for (const pid of found) frozen.add(pid)
  }
}
