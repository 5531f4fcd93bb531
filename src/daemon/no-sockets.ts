// A process that may not use Unix sockets cannot tell whether the data directory's runtime is alive, so it must not
// write those logs. All such processes share a second runtime, with logs of its own, in a folder of that directory.
import { once } from 'node:events'
import { connect } from 'node:net'
import { basename, join } from 'node:path'
import { errnoOf, messageOf, Refusal } from '../runtime/contract/errors.ts'
import { variable } from '../runtime/util/environment.ts'

/** Set to 1, it leads to that runtime from anywhere. */
const NO_SOCKETS = 'SUBAGENT_NO_SOCKETS'
const FOLDER = 'no-sockets'
const DENIED = ['EPERM', 'EACCES', 'EAFNOSUPPORT', 'ENOSYS']
const UNSUPPORTED = ['EPERM', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EINVAL']

let denial: Promise<boolean> | undefined

/** Anyone may try to connect to /dev/null, and is told that nobody listens. Only a sandbox says otherwise. */
function areSocketsDenied(): Promise<boolean> {
  if (process.platform === 'win32') return Promise.resolve(false)
  return (denial ??= once(connect('/dev/null'), 'error').then(([error]) => DENIED.includes(errnoOf(error) ?? '')))
}

function isAskedFor(): boolean {
  const given = variable(process.env, NO_SOCKETS) ?? '0'
  if (given === '0' || (given === '1' && process.platform !== 'win32')) return given === '1'
  throw new Refusal('BAD_CONFIG', `${NO_SOCKETS} is "${given}". Unset it, or on Linux or macOS set it to 1.`)
}

/** It goes by the folder and not by the process, so that all who use a folder take the same lock. */
export function usesFifos(runtimeDir: string): boolean {
  return process.platform !== 'win32' && basename(runtimeDir) === FOLDER
}

/** The folder with the lock and the logs of this process's runtime. */
export async function runtimeDirOf(dataDir: string): Promise<string> {
  return !usesFifos(dataDir) && (isAskedFor() || (await areSocketsDenied())) ? join(dataDir, FOLDER) : dataDir
}

/** Undefined where there is nothing to tell, or the user has asked for it. */
export async function separateRuntimeNote(): Promise<string | undefined> {
  if (isAskedFor() || !(await areSocketsDenied())) return undefined
  return `A sandbox denies this process Unix sockets, so its agents and their daily cost are kept apart from those of unconfined hosts. Outside the sandbox, commands find them with ${NO_SOCKETS}=1.`
}

/** For a socket that could not be made or reached although this process may use others. */
export function socketRefusal(dataDir: string, error: unknown): Refusal | undefined {
  if (!UNSUPPORTED.includes(errnoOf(error) ?? '')) return undefined
  return new Refusal(
    'UNAVAILABLE',
    `No Unix socket can be used in ${dataDir} (${messageOf(error)}). If the host's sandbox denies it, allow it, or set ${NO_SOCKETS}=1 to use named pipes. If that file system has none, as FAT and many shared folders do not, set SUBAGENT_DATA_DIR to a folder on a local disk.`,
  )
}
