import { deferred } from '../../runtime/util/deferred.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import { ellipsize, head, oneLine } from '../../runtime/util/text.ts'
import type { Command } from '../subprocess/program.ts'
import { describeExit, spawnWatched, type Watched } from '../subprocess/spawn.ts'
import { withTimeout } from '../timing.ts'
import { type Message, message, type Result } from './messages.ts'
import type { Sdk, Spawn } from './sdk.ts'

const START_SECONDS = 60
/** How long it may take to honour an interrupt, and so to leave its history whole. */
const INTERRUPT_MS = 3000

export interface Exchange {
  sdk: Sdk
  command: Command
  cwd: string
  options: JsonObject
  turn: Turn
  take: (message: Message) => void
}

/** Runs the program for one message. Returns once it is gone: with its result, or with none after an abort. */
export async function exchange({ sdk, command, cwd, options, turn, take }: Exchange): Promise<Result | undefined> {
  let program: Watched | undefined
  let printed = ''
  const spawnClaudeCodeProcess: Spawn = ({ args, env }) => {
    program = spawnWatched(command.path, [...command.args, ...args], { cwd, env })
    program.stdout.once('data', (chunk) => (printed = head(String(chunk), 1000)))
    return program.process
  }
  const begun = deferred<true>()
  const aborted = deferred()
  const over = deferred()

  async function* prompt(): AsyncGenerator<JsonObject> {
    yield { type: 'user', message: { role: 'user', content: turn.input }, parent_tool_use_id: null }
    // Its input also carries our answers to its questions.
    await over.promise
  }

  turn.signal.throwIfAborted()
  // Any name will do: given none, the SDK looks for a program of its own.
  const spawning = { pathToClaudeCodeExecutable: 'claude', spawnClaudeCodeProcess }
  const query = sdk.query({ prompt: prompt(), options: { ...options, ...spawning } })
  // Not `for await`, whose early end would stop the program before its tree is noted.
  const messages = query[Symbol.asyncIterator]()

  async function failure(error: unknown): Promise<never> {
    const exit = program && (await withTimeout(INTERRUPT_MS, program.exited))
    const how = program && exit ? describeExit(exit, program.stderrTail()) : `failed: ${messageOf(error)}`
    const stray = /^\s*(\{"|$)/.test(printed) ? '' : ` It printed "${ellipsize(oneLine(printed), 200)}".`
    throw new Error(`Check that ${command.path} runs, and send the message again. Claude Code ${how}.${stray}`)
  }

  async function read(): Promise<Result> {
    for (;;) {
      const next = await messages.next().catch(failure)
      if (next.done) return failure('its output ended without a result')
      turn.progress()
      const known = message.safeParse(next.value).data
      if (known) take(known)
      if (known?.type === 'system') begun.resolve(true)
      if (known?.type === 'result') return known
    }
  }

  async function watchStart(reading: Promise<Result>): Promise<Result> {
    if (await withTimeout(START_SECONDS * 1000, Promise.race([begun.promise, reading]))) return reading
    throw new Error(`Claude Code did not begin within ${START_SECONDS} s. Check that "${command.path} -p hi" answers.`)
  }

  const abort = (): void => aborted.resolve()
  turn.signal.addEventListener('abort', abort)
  const result = watchStart(read())
  const interrupted = aborted.promise.then(() => {
    // An interrupt that comes before the turn has begun is acknowledged and lost.
    begun.promise.then(() => query.interrupt()).catch(() => {})
    return withTimeout(INTERRUPT_MS, result)
  })
  try {
    return await Promise.race([result, interrupted])
  } finally {
    turn.signal.removeEventListener('abort', abort)
    await program?.close(over.resolve)
    query.close()
  }
}
