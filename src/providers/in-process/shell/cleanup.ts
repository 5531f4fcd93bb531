// Removes temporary files even if this process is killed, by leaving the job to a detached shell: the cleaner.

import { spawn } from 'node:child_process'
import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'

// The cleaner waits for a line, and then cleans up unless the line is "cancel". If its input ends instead, this process
// has died, and it first gives the commands time to die too.
const AWAIT_ACTION = `trap '' HUP INT TERM; read -r line || sleep 0.3; [ "$line" = cancel ] && exit`

/** Returns a function that tells the cleaner what to do, and resolves when it has exited. */
function startCleaner(script: string, paths: string[]): (action: 'clean' | 'cancel') => Promise<void> {
  const cleaner = spawn('/bin/sh', ['-c', `${AWAIT_ACTION}; ${script}`, 'subagent-mcp-cleaner', ...paths], {
    cwd: '/',
    env: { PATH: '/usr/bin:/bin' },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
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

/** Makes a private temporary folder, which is removed even if this process is killed. */
export function makeTempFolder(parent: string): TempFolder {
  const path = mkdtempSync(join(parent, 'subagent-shell-'))
  // Some tools, such as Go, leave read-only folders that `rm` cannot empty. Only folders get a new mode: a file may be
  // a hard link to one of the user's.
  const finish = startCleaner(`find "$1" -type d ! -perm -700 -exec chmod u+rwx {} ';'; rm -rf "$1"`, [path])
  // On Windows no cleaner can start, so the folder is removed here too.
  return { path, remove: () => finish('clean').then(() => rm(path, { recursive: true, force: true })) }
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
