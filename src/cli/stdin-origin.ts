// Tells input that is meant for this command from a stdin that it has only inherited. Only Linux shows that.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs'

/** Matches `timeout 60 subagent-mcp …` and `npx subagent-mcp …`, but not a script that gets to us later. */
const RUNS_ONLY_US = /^[^;|\n]*(subagent-mcp|server\.js)(?![\w./-]).*\b(run|send)\b/

function openedAs(pid: number, fd: string): string {
  return readlinkSync(`/proc/${pid}/fd/${fd}`)
}

function parentOf(pid: number): number {
  return Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1])
}

/**
 * `pipeline`: a shell made the pipe for this command, as in `make | subagent-mcp run`, so it will end.
 * `script`: it is also the stdin of the calling script, which may want the rest, as `while read` does.
 */
export function originOfStdin(): 'pipeline' | 'script' | 'unknown' {
  try {
    const stdin = openedAs(process.pid, '0')
    let caller = process.ppid
    for (; openedAs(caller, '0') === stdin; caller = parentOf(caller))
      if (!RUNS_ONLY_US.test(readFileSync(`/proc/${caller}/cmdline`, 'utf8'))) return 'script'
    // A caller that holds the other end may never close it.
    const isHeld = readdirSync(`/proc/${caller}/fd`).some((fd) => openedAs(caller, fd) === stdin)
    return stdin.startsWith('pipe:') && !isHeld ? 'pipeline' : 'unknown'
  } catch {
    return 'unknown'
  }
}
