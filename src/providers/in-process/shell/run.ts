// Runs a shell command line to its end, with a time limit, and collects its output.

import { constants } from 'node:os'
import type { ToolCall } from '../../../runtime/contract/provider.ts'
import { spawnWatched } from '../../subprocess/spawn.ts'
import type { OutputBuffer } from './output.ts'

export interface RunOptions extends ToolCall {
  bash: string
  cwd: string
  env: Record<string, string>
  seconds: number
  progressMs: number
  output: OutputBuffer
}

/** An exit status as a shell gives it: 128 plus the signal's number if a signal ended the command. */
export type ExitStatus = number | 'timeout'

// Node's pipes are sockets, on which a command cannot open /dev/stderr, so the output goes through `cat`. That ignores
// the SIGTERM that ends the process tree, and so still passes on the last output of the others.
const REDIRECT_OUTPUT = `trap '' TERM; exec </dev/null > >(command -p cat) 2>&1; trap - TERM`

export function shellQuote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`
}

/**
 * `line` is one program with its arguments, quoted for a shell. Returns when nothing that it started is still running.
 */
export async function runCommandLine(line: string, options: RunOptions): Promise<ExitStatus> {
  const { bash, cwd, env, seconds, progressMs, output, signal, progress } = options
  signal.throwIfAborted()
  // This bash is outside the sandbox, so it must read no start-up file.
  const child = spawnWatched(bash, ['--norc', '-p', '-c', `${REDIRECT_OUTPUT}; exec ${line}`], { cwd, env })
  child.stdin.end()
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text: string) => output.add(text))

  let timedOut = false
  const kill = (): void => void child.kill()
  const timeout = setTimeout(() => {
    timedOut = true
    kill()
  }, seconds * 1000)
  child.process.once('exit', () => clearTimeout(timeout))
  const ticker = setInterval(() => progress?.('The command is still running.'), progressMs)
  signal.addEventListener('abort', kill)
  const exit = await child.exited
  signal.removeEventListener('abort', kill)
  clearTimeout(timeout)
  clearInterval(ticker)
  if (exit.error) throw new Error(`The command could not be started (${exit.error.message}). Say so in your answer.`)
  if (timedOut) return 'timeout'
  return exit.signal ? 128 + constants.signals[exit.signal] : (exit.code ?? 1)
}
