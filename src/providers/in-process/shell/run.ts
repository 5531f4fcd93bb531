// Runs a command line to its end, with a time limit, and collects its output.

import { constants } from 'node:os'
import type { Environment } from '../../../runtime/util/environment.ts'
import { errnoPrinted, errorWith } from '../../../runtime/util/errno.ts'
import { describeExit, spawnWatched } from '../../subprocess/spawn.ts'
import type { OutputBuffer } from './output.ts'

export interface CommandLine {
  /** A program and its arguments. */
  args: string[]
  /** Laid over the environment. */
  env?: Environment
  input?: Uint8Array
  /** The program is the command itself, so nothing prints `START`. */
  isBare?: boolean
  /** Its input stays open, and it ends all that it started when that closes. */
  endsWithInput?: boolean
  /** The system ends all that the program started when it exits. */
  isContained?: boolean
}

export interface RunOptions {
  cwd: string
  env: Record<string, string>
  /** Absent: no limit. */
  seconds?: number
  output: OutputBuffer
  signal: AbortSignal
  /** Is called when the command has printed `START`. Until then, a failure means that nothing of it has run. */
  onRunning: () => void
}

/** An exit status as a shell gives it: 128 plus the signal's number if a signal ended the command. */
export type ExitStatus = number | 'timeout' | 'aborted'

// Node's pipes are sockets, on which a command cannot open /dev/stderr, so the output goes through `cat`. That ignores
// the SIGTERM that ends the process tree, and so still passes on the last output of the others.
const REDIRECT_OUTPUT = `trap '' TERM; exec </dev/null > >(command -p cat) 2>&1; trap - TERM`

/** A command's script prints this first, which tells its own failure from that of its sandbox. */
const START = '\x02subagent-mcp\x03'
export const PRINT_START = `printf '\\2subagent-mcp\\3'`

/** Gives a command line no input and one stream of output. This bash is outside the sandbox, so it reads no start-up file. */
export function redirected(bash: string, line: CommandLine): CommandLine {
  return { ...line, args: [bash, '--norc', '-p', '-c', `${REDIRECT_OUTPUT}; exec "$@"`, 'bash', ...line.args] }
}

/** Returns when nothing that it started is still running. Rejects if it could not be started. */
export async function runCommandLine(line: CommandLine, options: RunOptions): Promise<ExitStatus> {
  const { cwd, env, seconds, output, signal, onRunning } = options
  signal.throwIfAborted()
  const [program = '', ...args] = line.args
  const child = spawnWatched(program, args, {
    cwd,
    env: { ...env, ...line.env },
    isContained: line.isContained,
  })
  if (!line.endsWithInput) child.stdin.end(line.input)
  let early = line.isBare ? undefined : ''
  if (line.isBare) onRunning()
  const add = (text: string): void => {
    if (early === undefined) return output.add(text)
    early += text
    if (!early.includes(START)) return
    const printed = early.replace(START, '')
    early = undefined
    // After `redirected` all comes through stdout, and each descriptor that a command holds lets fewer run at once.
    if (process.platform !== 'win32') child.stderr.destroy()
    onRunning()
    if (printed !== '') output.add(printed)
  }
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', add)

  let stopped: ExitStatus | undefined
  const stop = (why: ExitStatus): void => {
    stopped ??= why
    void (line.endsWithInput ? child.close() : child.kill())
  }
  const abort = (): void => stop('aborted')
  const timeout = seconds === undefined ? undefined : setTimeout(() => stop('timeout'), seconds * 1000)
  child.process.once('exit', () => clearTimeout(timeout))
  signal.addEventListener('abort', abort)
  const exit = await child.exited
  signal.removeEventListener('abort', abort)
  clearTimeout(timeout)
  if (exit.error) throw new Error(`The command could not be started (${exit.error.message}).`, { cause: exit.error })
  if (early !== undefined && stopped === undefined)
    throw errorWith(
      errnoPrinted(early),
      `The command could not be started: its shell or sandbox ${describeExit(exit, early.trim())}`,
    )
  return stopped ?? (exit.signal ? 128 + constants.signals[exit.signal] : (exit.code ?? 1))
}
