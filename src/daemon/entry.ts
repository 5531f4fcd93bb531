import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { buildIn } from '../runtime/util/build.ts'
import { VERSION } from '../runtime/util/version.ts'
import type { Release } from './wire.ts'

/** The argument that makes the bin run a shared runtime. Not for people: they have `runtime start`. */
export const RUNTIME_ARGUMENT = '--shared-runtime'
/** The same for a runner. */
export const RUNNER_ARGUMENT = '--runner'
/** Asks it to print a refusal as JSON. Servers of release 0.1.0 do not, and take any line on stdout for success. */
export const REFUSAL_ON_STDOUT = '--json'
/** Has it print its release as soon as it is loaded, and then wait for the lock of the runtime that launched it. */
export const SUCCESSOR = '--successor'

/** `entry` is the bin's file. A copy has the release of its install. */
export function releaseOf(entry: string): Release {
  return { version: VERSION, builtAt: buildIn(dirname(entry))?.builtAt ?? statSync(entry).mtimeMs }
}

/** Set to 1, it has the runtime and runners started outside the host's job object. The host's limits are the user's to lift. */
export const LEAVE_JOB = 'SUBAGENT_LEAVE_JOB'
