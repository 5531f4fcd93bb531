// Removes temporary files even if this process is killed, by leaving the job to a detached shell: the cleaner.

import { spawn } from 'node:child_process'
import { lstatSync, mkdirSync, mkdtempSync, realpathSync, rmdirSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { isRunning } from '../../../runtime/util/is-running.ts'
import { removeTree } from '../../../runtime/util/remove-tree.ts'
import { patiently } from '../../../runtime/util/shortage.ts'
import { checkStarted } from '../../subprocess/started.ts'

// The cleaner waits for a line, and then cleans up unless the line is "cancel". If its input ends instead, this process
// has died, and it first gives the commands time to die too.
const AWAIT_ACTION = `trap '' HUP INT TERM; read -r line || sleep 0.3; [ "$line" = cancel ] && exit`

/** Returns a function that tells the cleaner what to do, and resolves when it has exited. */
function startCleaner(script: string, paths: string[]): (action: 'clean' | 'cancel') => Promise<void> {
  // There the path would be C:\bin\sh, which any user may create.
  if (process.platform === 'win32') return async () => {}
  const cleaner = spawn('/bin/sh', ['-c', `${AWAIT_ACTION}; ${script}`, 'subagent-mcp-cleaner', ...paths], {
    cwd: '/',
    env: { PATH: '/usr/bin:/bin' },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  checkStarted(cleaner)
  const exited = new Promise<void>((resolve) => cleaner.on('error', () => resolve()).on('exit', () => resolve()))
  cleaner.stdin.on('error', () => {})
  return (action) => {
    cleaner.stdin.end(`${action}\n`)
    return exited
  }
}

export interface TempFolder {
  path: string
  remove(): Promise<void>
}

/** A cleaner takes a descriptor and a process, so the folders of all children lie in one that has a single cleaner. */
interface Shared extends TempFolder {
  identity: string | undefined
  made: number
  inUse: Set<string>
}

const sharedIn = new Map<string, Shared>()

function identityOf(path: string): string | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false })
  return stats && `${stats.ino} ${stats.uid} ${stats.mode}`
}

/** In place of a cleaner on Windows, where a folder's name has the id of its process. */
async function removeAbandoned(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    const [, pid] = /^subagent-shell-(\d+)-\w{6}$/.exec(name) ?? []
    if (pid && !isRunning(Number(pid))) await removeTree(join(parent, name)).catch(() => {})
  }
}

const swept = new Set<string>()

function makeShared(parent: string): Shared {
  const isWindows = process.platform === 'win32'
  if (isWindows && !swept.has(parent)) {
    swept.add(parent)
    removeAbandoned(parent).catch(() => {})
  }
  const path = mkdtempSync(join(parent, `subagent-shell-${isWindows ? `${process.pid}-` : ''}`))
  try {
    // Some tools, such as Go, leave read-only folders that `rm` cannot empty. Only folders get a new mode: a file may be
    // a hard link to one of the user's.
    const finish = startCleaner(`find "$1" -type d ! -perm -700 -exec chmod u+rwx {} ';'; rm -rf "$1"`, [path])
    // Windows has no cleaner, so the folder is removed here too.
    const remove = (): Promise<void> => finish('clean').then(() => removeTree(path))
    return { path, remove, identity: identityOf(path), made: 0, inUse: new Set() }
  } catch (error) {
    rmdirSync(path)
    throw error
  }
}

/** Not the user's TMPDIR, which may lie in the workspace or be too long for a socket's name. A real path. */
export function systemTemp(): string {
  return realpathSync.native(process.platform === 'win32' ? tmpdir() : '/tmp')
}

/** Makes a private temporary folder, which is removed even if this process is killed: on Windows, by the next one. */
export function makeTempFolder(parent: string): TempFolder {
  const known = sharedIn.get(parent)
  // The system may have cleared it away, and anyone may have taken its name since.
  const shared = known && identityOf(known.path) === known.identity ? known : makeShared(parent)
  sharedIn.set(parent, shared)
  // Short, since a socket's path may have only about 100 bytes.
  const path = join(shared.path, (shared.made++).toString(36))
  mkdirSync(path, 0o700)
  shared.inUse.add(path)
  const remove = async (): Promise<void> => {
    if (shared.inUse.size > 1) await patiently(() => removeTree(path)).catch(() => {})
    if (!shared.inUse.delete(path) || shared.inUse.size > 0) return
    if (sharedIn.get(parent) === shared) sharedIn.delete(parent)
    await shared.remove()
  }
  return { path, remove }
}

const REMOVE_PLACEHOLDERS = `
file=$1 program=$2; shift 2
while [ $# -gt 0 ]; do rmdir "$1" || { [ -f "$1" ] && [ "$(head -c 999 "$1")" = "$2" ] && rm "$1"; }; shift 2; done
[ -f "$file" ] && [ ! -L "$file" ] && sed -i "$program" "$file"`

/**
 * If this process is killed, removes each of `entries` that is an empty folder or a file with that content, and then
 * edits a file with `sed`. Returns a function that cancels this.
 */
export function removeIfKilled(
  entries: { path: string; content: string }[],
  { file, sed } = { file: '', sed: '' },
): () => void {
  const finish = startCleaner(REMOVE_PLACEHOLDERS, [
    file,
    sed,
    ...entries.flatMap(({ path, content }) => [path, content]),
  ])
  return () => void finish('cancel')
}
