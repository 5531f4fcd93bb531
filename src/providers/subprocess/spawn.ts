// Starts programs in such a way that no process they start is left behind.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import type { Readable, Writable } from 'node:stream'
import { StringDecoder } from 'node:string_decoder'
import { stripVTControlCharacters } from 'node:util'
import { commandLine } from '../../runtime/util/command-line.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { checkPipes, holdProcess } from './started.ts'
import { startWatcher } from './watcher.ts'

const TAIL_CHARS = 2000
/** How long a program gets to exit by itself before it is killed. */
const GRACE_MS = 2000
/**
 * How long to wait for the output to end. It never does if nobody reads it, or if a process that escaped the watcher
 * holds it open.
 */
const DRAIN_MS = 1000

export interface Exit {
  code: number | null
  signal: NodeJS.Signals | null
  /** Why it never started. */
  error?: Error
}

export interface WatchedProcess {
  /** For a library that wants the process itself. */
  process: ChildProcessWithoutNullStreams
  stdin: Writable
  stdout: Readable
  stderr: Readable
  /** Resolves when it has exited, all that it started is gone too, and its output has ended. Never rejects. */
  exited: Promise<Exit>
  /** The end of what it wrote to stderr. */
  stderrTail(): string
  /** Sets whether it keeps our own process from exiting, as it does at first. */
  keepAlive(isKept: boolean): void
  /** Asks it to exit, by default by ending its input, then kills whatever is left. Safe to call again. */
  close(askToExit?: () => unknown): Promise<Exit>
  /** SIGTERM to its whole tree, then SIGKILL. Resolves as `exited`. */
  kill(): Promise<Exit>
}

interface SpawnOptions {
  cwd: string
  env: Record<string, string | undefined>
  /** The system ends all that the program started when it exits, as in a pid namespace, so nothing is searched for. */
  isContained?: boolean
}

/** Starts a program in a process group of its own. Nothing that it starts outlives it, or this process. */
export function spawnWatched(
  command: string,
  args: readonly string[],
  { cwd, env, isContained }: SpawnOptions,
): WatchedProcess {
  // Started first, so that the program never runs unwatched.
  const watcher = startWatcher()
  let child: ChildProcessWithoutNullStreams
  try {
    const line = commandLine(command, args, { ...env, ...watcher.marker })
    child = spawn(line.file, line.args, { ...line.options, cwd, detached: process.platform !== 'win32' })
    checkPipes(child)
  } catch (error) {
    void watcher.end()
    throw error
  }
  if (child.pid !== undefined) watcher.watch(child)
  // It prints only to confirm a snapshot, so this spares a descriptor.
  if (isContained) watcher.process?.stdout?.destroy()

  const rootExited = deferred<Exit>()
  const drained = deferred()
  child.on('error', (error) => rootExited.resolve({ code: null, signal: null, error }))
  child.on('exit', (code, signal) => rootExited.resolve({ code, signal }))
  child.on('close', () => drained.resolve())
  // Ignore a failed write to a program that has died: its exit status says more.
  child.stdin.on('error', () => {})
  const decoder = new StringDecoder()
  let tail = ''
  child.stderr.on('data', (chunk: Buffer | string) => (tail = (tail + decoder.write(chunk)).slice(-TAIL_CHARS)))

  const exited = rootExited.promise.then(async (exit) => {
    await (isContained && exit.code !== null ? watcher.dismiss() : watcher.end())
    await withTimeout(DRAIN_MS, drained.promise)
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy()
    return exit
  })
  const kill = async (): Promise<Exit> => {
    await watcher.end()
    // In case something killed the watcher.
    child.kill('SIGKILL')
    return exited
  }
  const close = async (askToExit: () => unknown): Promise<Exit> => {
    if (!isContained) await watcher.snapshot()
    Promise.resolve()
      .then(askToExit)
      .catch(() => {})
    await withTimeout(GRACE_MS, rootExited.promise)
    return kill()
  }
  let closed: Promise<Exit> | undefined
  return {
    process: child,
    stdin: child.stdin,
    stdout: child.stdout,
    stderr: child.stderr,
    exited,
    // Drops a first word that was cut: it may be half of a secret, which redaction would not recognise.
    stderrTail: () => stripVTControlCharacters(tail.length < TAIL_CHARS ? tail : tail.replace(/^\S*/, '')).trim(),
    keepAlive(isKept) {
      for (const each of [child, watcher.process]) if (each) holdProcess(each, isKept)
    },
    close: (askToExit = () => child.stdin.end()) => (closed ??= close(askToExit)),
    kill,
  }
}

/** Completes "The program …". */
export function describeExit({ code, signal, error }: Exit, stderr: string): string {
  if (error) return `could not be started (${error.message})`
  const how = signal ? `was ended by ${signal}` : `exited with code ${code}`
  return stderr === '' ? how : `${how}, after printing: ${stderr}`
}
