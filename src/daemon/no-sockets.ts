// A process that may not use Unix sockets cannot tell whether the data directory's runtime is alive, so it must not
// write those logs. All such processes share a second runtime, with logs of its own, in a folder of that directory.
import { once } from 'node:events'
import { connect } from 'node:net'
import { basename, join } from 'node:path'
import { errnoOf, messageOf, Refusal } from '../runtime/contract/errors.ts'

const FOLDER = 'no-sockets'
const DENIED = ['EPERM', 'EACCES', 'EAFNOSUPPORT', 'ENOSYS']
const UNSUPPORTED = ['EPERM', 'ENOTSUP', 'EOPNOTSUPP', 'ENOSYS', 'EINVAL']

let denial: Promise<boolean> | undefined

/** Anyone may try to connect to /dev/null, and is told that nobody listens. Only a sandbox says otherwise. */
function areSocketsDenied(): Promise<boolean> {
  if (process.platform === 'win32') return Promise.resolve(false)
  return (denial ??= once(connect('/dev/null'), 'error').then(([error]) => DENIED.includes(errnoOf(error) ?? '')))
}

/** It goes by the folder and not by the process, so that all who use a folder take the same lock. */
export function usesFifos(runtimeDir: string): boolean {
  return process.platform !== 'win32' && basename(runtimeDir) === FOLDER
}

/** The folder with the lock and the logs of this process's runtime. */
export async function runtimeDirOf(dataDir: string): Promise<string> {
  return !usesFifos(dataDir) && (await areSocketsDenied()) ? join(dataDir, FOLDER) : dataDir
}

export function separateRuntimeNote(runtimeDir: string): string {
  return `This host's sandbox denies Unix sockets, so its agents are kept apart from those of other hosts, and so is their daily cost. Outside the sandbox, commands find them with SUBAGENT_DATA_DIR=${runtimeDir}.`
}

/** For a socket that could not be made or reached although this process may use others. */
export function socketRefusal(dataDir: string, error: unknown): Refusal | undefined {
  if (!UNSUPPORTED.includes(errnoOf(error) ?? '')) return undefined
  return new Refusal(
    'UNAVAILABLE',
    `No Unix socket can be used in ${dataDir} (${messageOf(error)}). If the host's sandbox denies it, allow it, or set SUBAGENT_DATA_DIR=${join(dataDir, FOLDER)}, where named pipes are used. If that file system has none, as FAT and many shared folders do not, set SUBAGENT_DATA_DIR to a folder on a local disk.`,
  )
}
