// Who holds the lock of a runtime that does not answer, and what to do about it.
import { readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { Refusal } from '../runtime/contract/errors.ts'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { isRunning } from '../runtime/util/is-running.ts'
import { type Owner, recordedOwner } from './owner-record.ts'
import type { Welcome } from './wire.ts'

/** A call was given up. The runtime still has the lock, so no other can be started. */
export class RuntimeSilent extends Refusal {
  constructor(detail: string) {
    super('UNAVAILABLE', detail)
  }
}

function textOf(path: string): string {
  return ifPossible(() => readFileSync(path, 'utf8')) ?? ''
}

/** Release 0.1.0 names its process only in its log. A line from before the lock was taken is a dead runtime's. */
function loggedOwner(dataDir: string): Owner | undefined {
  const starts = [...textOf(join(dataDir, 'runtime.log')).matchAll(/^(\S+) \[(\d+)\] started /gm)]
  const [, at = '', pid] = starts.at(-1) ?? []
  const lockedAt = statSync(join(dataDir, 'run'), { throwIfNoEntry: false })?.mtimeMs ?? Infinity
  return Date.parse(at) >= Math.floor(lockedAt) ? { pid: Number(pid), isVisible: true } : undefined
}

/** On Windows, release 0.1.0 takes the lock and leaves a dead owner's record in place. */
function ownerOf(dataDir: string, welcome: Welcome | undefined): Owner | undefined {
  const recorded = recordedOwner(dataDir)
  if (recorded?.isVisible === false) return recorded
  if (welcome) return { pid: welcome.pid, isVisible: true }
  return recorded && isRunning(recorded.pid) ? recorded : loggedOwner(dataDir)
}

/** Known only on Linux. */
export function isOwnerPaused(dataDir: string, welcome?: Welcome): boolean {
  const owner = ownerOf(dataDir, welcome)
  return owner?.isVisible === true && /^State:\s+[Tt]/m.test(textOf(`/proc/${owner.pid}/status`))
}

export function silenceRefusal(dataDir: string, silentMs: number, welcome?: Welcome): RuntimeSilent {
  const owner = ownerOf(dataDir, welcome)
  const silent = `has not answered for ${Math.round(silentMs / 1000)} s`
  const afterwards = 'the next call starts another runtime, which takes up its agents'
  if (!owner)
    return new RuntimeSilent(
      `The runtime of ${dataDir} ${silent}: it is still starting, or is paused or blocked. Call again. If it stays so, end its process, whose command line names that folder: ${afterwards}.`,
    )
  const { pid, isVisible } = owner
  const where = `process ${pid}${isVisible ? '' : ' of another container or sandbox'}`
  const who = `The runtime (${welcome?.embedded ? `embedded in ${where}` : where})`
  const [resume, kill] = [`"kill -CONT ${pid}"`, `"kill -9 ${pid}"`].map((line) => (isVisible ? line : `${line} there`))
  if (isOwnerPaused(dataDir, welcome))
    return new RuntimeSilent(
      `${who} is paused, by a signal or a debugger, and ${silent}. Let it go on with ${resume}, and call again. Or end it with ${kill}: ${afterwards}.`,
    )
  const ways: Partial<Record<NodeJS.Platform, string>> = {
    win32: `"taskkill /F /PID ${pid}" or in Task Manager`,
    darwin: `${kill} or in Activity Monitor`,
  }
  const end = ways[process.platform] ?? kill
  const mayBePaused = process.platform !== 'win32' && !(process.platform === 'linux' && isVisible)
  return new RuntimeSilent(
    `${who} ${silent}: it is ${welcome ? '' : 'still starting, '}${mayBePaused ? `paused (${resume} lets it go on), ` : ''}busy or blocked. Call again. If it stays so, end it with ${end}: ${afterwards}.`,
  )
}
