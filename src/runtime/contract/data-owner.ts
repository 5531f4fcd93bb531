// Keeps root out of a user's files, and tells a user whom root has locked out how to get back in.

import { accessSync, constants, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { type Environment, variable } from '../util/environment.ts'
import { ifPossible } from '../util/if-possible.ts'
import { isWithin } from '../util/paths.ts'
import { shellQuote } from '../util/text.ts'
import { Refusal } from './errors.ts'

/** Whoever owns one of these has used the data directory. */
const SIGNS_OF_USE = ['run', 'workspaces']

function ownerOf(path: string): number | undefined {
  return ifPossible(() => statSync(path).uid)
}

function nearestExisting(path: string): string {
  return ifPossible(() => realpathSync.native(path)) ?? (path === dirname(path) ? path : nearestExisting(dirname(path)))
}

/** Node can look up no account but the process's own. */
function accountOf(uid: number): { name?: string; home?: string } {
  const lines = ifPossible(() => readFileSync('/etc/passwd', 'utf8'))?.split('\n') ?? []
  const [name, , , , , home] = lines.map((line) => line.split(':')).find((fields) => fields[2] === String(uid)) ?? []
  return { name, home: home && ifPossible(() => realpathSync.native(home)) }
}

/**
 * The user whose path this is or would be. An owner alone does not tell: in a container, a mounted volume or even HOME
 * often has a uid that is nobody's there. So the owner must have called sudo, or have it in their home.
 */
function userAt(path: string, env: Environment): number | undefined {
  const found = nearestExisting(path)
  const uid = ownerOf(found)
  if (!uid) return undefined
  const { name, home } = accountOf(uid)
  const hasCalled = ['SUDO_UID', 'PKEXEC_UID'].some((each) => variable(env, each) === String(uid))
  const isAtHome = !!home && home !== dirname(home) && isWithin(home, found)
  return hasCalled || isAtHome || (name !== undefined && variable(env, 'DOAS_USER') === name) ? uid : undefined
}

function refusalOfRoot(what: string, uid: number, otherwise: string): Refusal {
  return new Refusal(
    'BAD_CONFIG',
    `This runs as root, but ${what} belongs to the user ${accountOf(uid).name ?? uid}, who could not use what root leaves there. Nothing was done. Run it as that user, without sudo. ${otherwise}`,
  )
}

/** Call it before anything is made in the data directory. Root may use only one that is no user's. */
export function refuseRootOn(dataDir: string, env: Environment = process.env): void {
  if (process.geteuid?.() !== 0) return
  const uid = SIGNS_OF_USE.map((name) => ownerOf(join(dataDir, name))).find(Boolean) ?? userAt(dataDir, env)
  if (uid)
    throw refusalOfRoot(`the data directory ${dataDir}`, uid, 'Or give root one of its own, with SUBAGENT_DATA_DIR.')
}

/** The same for a file outside it, which need not exist yet. */
export function refuseRootAt(file: string, env: Environment): void {
  const uid = process.geteuid?.() === 0 ? userAt(file, env) : undefined
  if (uid) throw refusalOfRoot(file, uid, "Or set HOME to root's own.")
}

function isClosedByRoot(path: string): boolean {
  return ownerOf(path) === 0 && ifPossible(() => accessSync(path, constants.R_OK) ?? true) === undefined
}

/** What root has made private in the data directory or on the way to it, and the folder to give back. */
function lockOutAt(dataDir: string): { closed: string; folder: string } | undefined {
  const found = nearestExisting(dataDir)
  // Root's own folders, such as /root, lie in no folder of the user's, and must never be handed over.
  const isInOwnFolder = ownerOf(dirname(found)) === process.geteuid?.()
  if (isClosedByRoot(found)) return isInOwnFolder ? { closed: found, folder: found } : undefined
  if (ownerOf(dataDir) !== process.geteuid?.()) return undefined
  const entriesOf = (folder: string): string[] =>
    ifPossible(() => readdirSync(folder))?.map((name) => join(folder, name)) ?? []
  const closed = [dataDir, join(dataDir, 'run')].flatMap(entriesOf).find(isClosedByRoot)
  return closed === undefined ? undefined : { closed, folder: dataDir }
}

/** The cause and the fix, if root has locked this user out. Release 0.1.0 let that happen. */
export function lockedOutByRoot(dataDir: string): Refusal | undefined {
  const [uid, gid] = [process.geteuid?.(), process.getegid?.()]
  const lockOut = uid ? lockOutAt(dataDir) : undefined
  if (!lockOut) return undefined
  // A runtime of root that is still there would then serve this user. It leaves when its socket goes.
  const fix = `sudo chown -R ${uid}:${gid} ${shellQuote(lockOut.folder)} && rm -rf ${shellQuote(join(dataDir, 'run'))}`
  return new Refusal(
    'UNAVAILABLE',
    `The data directory ${dataDir} cannot be used: ${lockOut.closed} belongs to root, as after a command with sudo. No agent is lost. To get it back, run: ${fix}`,
  )
}
