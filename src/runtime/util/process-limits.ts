// How many files this process may have open and has, and how many processes it may start.

import { readdirSync, readFileSync } from 'node:fs'
import * as z from 'zod'
import { errorWith, isShortage } from './errno.ts'
import { orElse } from './shortage.ts'

export interface Usage {
  openFiles: number
  maxFiles: number
  maxProcesses: number
}
type Limits = Omit<Usage, 'openFiles'>

/** `prlimit` can change the limits of a running process. */
const FRESH_MS = 1000
/** What a runtime has open at rest, for a system that does not tell. */
const USUAL_OPEN_FILES = 32
const FILES_TO_LOAD = 12

const soft = z.object({ soft: z.number().catch(Infinity) })
const report = z.object({ userLimits: z.object({ open_files: soft, max_user_processes: soft }) })

let known: { limits: Limits; until: number } | undefined

function numberIn(text: string, pattern: RegExp): number {
  return Number(pattern.exec(text)?.[1] ?? Infinity)
}

function readLimits(): NonNullable<typeof known> {
  const read = (path: string): string => orElse('', () => readFileSync(path, 'utf8'))
  const table = read('/proc/self/limits')
  if (table !== '') {
    const container = numberIn(read('/sys/fs/cgroup/pids.max'), /^(\d+)/)
    const maxProcesses = Math.min(container, numberIn(table, /^Max processes +(\d+)/m))
    const maxFiles = numberIn(table, /^Max open files +(\d+)/m)
    return { limits: { maxFiles, maxProcesses }, until: performance.now() + FRESH_MS }
  }
  // A report is slow to make, and slower if it looks up the name of each socket's peer. Windows has no such limits.
  Object.assign(process.report, { excludeNetwork: true })
  const { open_files, max_user_processes } = report.safeParse(process.report.getReport()).data?.userLimits ?? {}
  const limits = { maxFiles: open_files?.soft ?? Infinity, maxProcesses: max_user_processes?.soft ?? Infinity }
  return { limits, until: Infinity }
}

export function usageNow(): Usage {
  try {
    if (!known || known.until < performance.now()) known = readLimits()
    const folder = process.platform === 'linux' ? '/proc/self/fd' : '/dev/fd'
    return { ...known.limits, openFiles: readdirSync(folder).length }
  } catch (error) {
    const limits = known?.limits ?? { maxFiles: 0, maxProcesses: Infinity }
    return { ...limits, openFiles: isShortage(error) ? limits.maxFiles : USUAL_OPEN_FILES }
  }
}

/** Node remembers for good that a module could not be opened, so work that loads code must not begin in a shortage. */
export function checkRoomToLoad(): void {
  const { openFiles, maxFiles } = usageNow()
  if (maxFiles - openFiles < FILES_TO_LOAD)
    throw errorWith('EMFILE', `EMFILE: ${openFiles} of ${maxFiles} files are open`)
}
