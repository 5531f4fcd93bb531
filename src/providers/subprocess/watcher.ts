// Kills a program's whole process tree, even if our own process dies first.

import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { deferred } from '../../runtime/util/deferred.ts'
import { pathFolders } from '../../runtime/util/program-folders.ts'
import { windowsWatcher } from './job-keeper.ts'
import { checkStarted, type Watcher } from './started.ts'

/**
 * The watcher's script. A tree is the root's process group, every process with the marker in its environment, and all
 * their descendants. The script reads the root's pid, takes a snapshot of the tree at each further line, and kills the
 * tree when its input ends. It is a shell script because every program has its own watcher, and a shell needs a
 * fortieth of Node's memory.
 */
const POSIX = String.raw`
trap '' HUP INT TERM PIPE
id=$1
read -r root
table() {
  if [ -r /proc/self/stat ]; then
    grep -lsF "SUBAGENT_TREE_$id=" /proc/[0-9]*/environ | sed 's,/proc/,mark ,; s,/environ,,'
    # The pid comes from the file's name: a process chooses its own name, which could forge a line.
    grep -asH '' /proc/[0-9]*/stat | sed -n 's,^/proc/\([0-9]*\)/stat:.*) ,\1 ,p'
  else
    ps -AEww -o pid= -o command= | awk -v id="$id" 'index($0, "SUBAGENT_TREE_" id "=") { print "mark", $1 }'
    ps -A -o pid= -o state= -o ppid= -o pgid=
  fi
}
look() {
  pids=$(table | awk -v root="$root" -v known="$pids" '
    BEGIN { for (i = split(known, list); i > 0; i--) ours[list[i]] = 1 }
    $1 == "mark" { ours[$2] = 1; next }
    $2 !~ /^[ZX]/ { parent[$1] = $3; if (root + 0 > 1 && $4 == root) ours[$1] = 1 }
    END {
      do { grew = 0; for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) grew = ours[pid] = 1 } while (grew)
      for (pid in parent) if (pid in ours) printf "%s ", pid
    }')
  [ -n "$pids" ]
}
while read -r _; do look; echo; done
look || exit 0
# Parents first, or a shell would print that its command was terminated.
kill -s TERM $(printf '%s\n' $pids | sort -n)
for pause in 0.01 0.02 0.05 0.1 0.1 0.2 0.2 0.3 0.5 0.5; do sleep $pause; look || exit 0; done
for pause in 0.01 0.02 0.05 0.1 0.2 0.5 1 1 1 1; do kill -s KILL $pids; sleep $pause; look || exit 0; done
`

/** Each tree has its own variable, so that a tree inside another carries both markers. */
export function treeMarker(id: string): Record<string, string> {
  return { [`SUBAGENT_TREE_${id}`]: '1' }
}

export function startWatcher(id = randomBytes(8).toString('hex')): Watcher {
  if (process.platform === 'win32') return windowsWatcher(treeMarker(id))
  // NixOS has next to nothing in the first two.
  const folders = ['/usr/bin', '/bin', ...pathFolders(process.env).filter((each) => !each.includes('node_modules'))]
  const watcher = spawn('/bin/sh', ['-c', POSIX, 'subagent-mcp-watcher', id], {
    cwd: '/',
    env: { PATH: folders.join(':') },
    detached: true,
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  checkStarted(watcher)
  const exited = deferred()
  let snapshotTaken = deferred()
  watcher.on('error', () => exited.resolve()).on('close', () => exited.resolve())
  watcher.stdin.on('error', () => {})
  watcher.stdout.on('data', () => snapshotTaken.resolve())
  return {
    process: watcher,
    marker: treeMarker(id),
    watch: ({ pid }) => void watcher.stdin.write(`${pid}\n`),
    snapshot() {
      snapshotTaken = deferred()
      watcher.stdin.write('\n')
      return Promise.race([snapshotTaken.promise, exited.promise])
    },
    dismiss() {
      if (!watcher.stdin.writableEnded) watcher.kill('SIGKILL')
      return exited.promise
    },
    end() {
      watcher.stdin.end()
      return exited.promise
    },
  }
}
