import type { ChildProcessWithoutNullStreams } from 'node:child_process'
import { Socket } from 'node:net'
import type { Readable, Writable } from 'node:stream'
import { StringDecoder } from 'node:string_decoder'
import { stripVTControlCharacters } from 'node:util'
import crossSpawn from 'cross-spawn'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../timing.ts'
import { startWatcher } from './watcher.ts'

const TAIL_CHARS = 2000
const POLITE_MS = 2000
/** For output that nobody reads, or that a process out of the watcher's sight holds open. */
const DRAIN_MS = 1000

export interface Exit {
  code: number | null
  signal: NodeJS.Signals | null
  /** Why it never started. */
  error?: Error
}

export interface Watched {
  /** For a library that wants the process itself. */
  process: ChildProcessWithoutNullStreams
  stdin: Writable
  stdout: Readable
  stderr: Readable
  /** Resolves when it has exited, all that it started is gone too, and its output has ended. Never rejects. */
  exited: Promise<Exit>
  /** The end of what it wrote to stderr. */
  stderrTail(): string
  /** Whether it keeps this process alive, as it does at first. */
  hold(held: boolean): void
  /** Asks it to leave, by default by ending its input, and then goes on as `kill`. May be repeated. */
  close(ask?: () => unknown): Promise<Exit>
  /** SIGTERM to its whole tree, then SIGKILL. Resolves as `exited`. */
  kill(): Promise<Exit>
}

/** Starts a program in a process group of its own. Nothing that it starts outlives it, or this process. */
export function spawnWatched(
  command: string,
  args: readonly string[],
  { cwd, env }: { cwd: string; env: Record<string, string | undefined> },
): Watched {
  // First, so that at no instant the program runs unwatched.
  const watcher = startWatcher()
  let child: ChildProcessWithoutNullStreams
  try {
    child = crossSpawn.spawn(command, args, {
      cwd,
      env: { ...env, ...watcher.mark },
      detached: process.platform !== 'win32',
      windowsHide: true,
    })
  } catch (error) {
    void watcher.end()
    throw error
  }
  if (child.pid !== undefined) watcher.watch(child.pid)

  const left = deferred<Exit>()
  const drained = deferred()
  child.on('error', (error) => left.resolve({ code: null, signal: null, error }))
  child.on('exit', (code, signal) => left.resolve({ code, signal }))
  child.on('close', () => drained.resolve())
  // A write to a program that has died: its exit tells more.
  child.stdin.on('error', () => {})
  const decoder = new StringDecoder()
  let tail = ''
  child.stderr.on('data', (chunk: Buffer | string) => (tail = (tail + decoder.write(chunk)).slice(-TAIL_CHARS)))

  const exited = left.promise.then(async (exit) => {
    await watcher.end()
    await withTimeout(DRAIN_MS, drained.promise)
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy()
    return exit
  })
  const kill = async (): Promise<Exit> => {
    await watcher.end()
    // In case someone ended the watcher.
    child.kill('SIGKILL')
    return exited
  }
  const close = async (ask: () => unknown): Promise<Exit> => {
    await watcher.note()
    Promise.resolve()
      .then(ask)
      .catch(() => {})
    await withTimeout(POLITE_MS, left.promise)
    return kill()
  }
  let closed: Promise<Exit> | undefined
  return {
    process: child,
    stdin: child.stdin,
    stdout: child.stdout,
    stderr: child.stderr,
    exited,
    // A line that was cut may begin with half of a secret, which nothing would recognise.
    stderrTail: () => stripVTControlCharacters(tail.length < TAIL_CHARS ? tail : tail.replace(/^\S*/, '')).trim(),
    hold(held) {
      for (const each of [child, watcher.process])
        for (const handle of [each, ...each.stdio.filter((stream) => stream instanceof Socket)])
          handle[held ? 'ref' : 'unref']()
    },
    close: (ask = () => child.stdin.end()) => (closed ??= close(ask)),
    kill,
  }
}

/** Completes "The program …". */
export function describeExit({ code, signal, error }: Exit, stderr: string): string {
  if (error) return `could not be started (${error.message})`
  const how = signal ? `was ended by ${signal}` : `exited with code ${code}`
  return stderr === '' ? how : `${how}, after printing: ${stderr}`
}
