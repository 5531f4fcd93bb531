import { constants } from 'node:os'
import type { ToolCall } from '../../../runtime/contract/provider.ts'
import { spawnWatched } from '../../subprocess/spawn.ts'
import type { Output } from './output.ts'

export interface Run extends ToolCall {
  bash: string
  cwd: string
  env: Record<string, string>
  seconds: number
  progressMs: number
  output: Output
}

/** An exit status, as a shell gives it. */
export type Ending = number | 'timeout'

// Node's pipes are sockets, through which /dev/stderr cannot be opened, so `cat` stands between. It
// ignores the SIGTERM that ends the tree, and so passes on the last words of the others.
const PLUMBING = `trap '' TERM; exec </dev/null > >(command -p cat) 2>&1; trap - TERM`

export function quoted(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`
}

/** Runs one program, given as a line of shell words. Returns when nothing that it started is left. */
export async function run(line: string, given: Run): Promise<Ending> {
  const { bash, cwd, env, seconds, progressMs, output, signal, progress } = given
  signal.throwIfAborted()
  // This bash is outside the sandbox, so it must read no start-up file.
  const child = spawnWatched(bash, ['--norc', '-p', '-c', `${PLUMBING}; exec ${line}`], { cwd, env })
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
