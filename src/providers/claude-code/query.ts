// Runs Claude Code for one turn, through the Agent SDK.

import type { Readable } from 'node:stream'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { ellipsize, head, oneLine } from '../../runtime/util/text.ts'
import type { Command } from '../subprocess/program.ts'
import { LINE_TOO_LONG, MAX_LINE_CHARS } from '../subprocess/rpc.ts'
import { describeExit, spawnWatched, type WatchedProcess } from '../subprocess/spawn.ts'
import type { Input } from './input.ts'
import { type Inquiry, inquiryOf } from './inquiry.ts'
import { type Message, message, type Result } from './messages.ts'
import type { Query, Sdk, Spawn } from './sdk.ts'

const START_SECONDS = 60
/** How long Claude Code gets to obey an interrupt, and so to save its history intact. */
const INTERRUPT_MS = 3000

export interface QueryRun {
  sdk: Sdk
  command: Command
  cwd: string
  options: JsonObject
  turn: Turn
  input: Input
  /** Interrupts it. */
  signal: AbortSignal
  /** Is awaited before the message is sent. */
  begin: (inquiry: Inquiry, query: Query) => Promise<void>
  handle: (message: Message, inquiry: Inquiry) => Promise<void>
}

/** The SDK would collect a line of any length. */
function onLongLine(output: Readable, tooLong: () => void): void {
  let length = 0
  output.on('data', (chunk: Buffer | string) => {
    length = chunk.includes('\n') ? 0 : length + chunk.length
    if (length > MAX_LINE_CHARS) tooLong()
  })
}

/** Returns once the process has exited: with its result, or with none after an abort. */
export async function runQuery(run: QueryRun): Promise<Result | undefined> {
  const { sdk, command, cwd, options, turn, input, signal, begin, handle } = run
  let program: WatchedProcess | undefined
  let firstOutput = ''
  let isFlooding = false
  const spawnClaudeCodeProcess: Spawn = ({ args, env }) => {
    program = spawnWatched(command.path, [...command.args, ...args], { cwd, env })
    program.stdout.once('data', (chunk) => (firstOutput = head(String(chunk), 1000)))
    const started = program
    onLongLine(started.stdout, () => {
      isFlooding = true
      void started.kill()
    })
    return program.process
  }
  const begun = deferred<true>()
  const aborted = deferred()

  signal.throwIfAborted()
  // The path is never used, but without one the SDK looks for its own copy of the program.
  const spawning = { pathToClaudeCodeExecutable: 'claude', spawnClaudeCodeProcess }
  const query = sdk.query({ prompt: input.messages, options: { ...options, ...spawning } })
  const inquiry = inquiryOf(query)
  // Not `for await`: leaving that loop would stop the program before the watcher has a snapshot of its process tree.
  const messages = query[Symbol.asyncIterator]()

  async function throwFailure(error: unknown): Promise<never> {
    if (isFlooding) throw new Error(`Claude Code ${LINE_TOO_LONG}.`)
    const exit = program && (await withTimeout(INTERRUPT_MS, program.exited))
    const how = program && exit ? describeExit(exit, program.stderrTail()) : `failed: ${messageOf(error)}`
    const stray = /^\s*(\{"|$)/.test(firstOutput) ? '' : ` It printed "${ellipsize(oneLine(firstOutput), 200)}".`
    throw new Error(`Check that ${command.path} runs, and send the message again. Claude Code ${how}.${stray}`)
  }

  /** Also takes back a steer that it has not begun on, which stays in our inbox. */
  const interrupt = (): void => void query.interrupt({ cancelQueued: true }).catch(() => {})

  async function read(): Promise<Result> {
    await begin(inquiry, query)
    await input.begin()
    let result: Result | undefined
    while (!result || input.isSteering) {
      const next = await messages.next().catch(throwFailure)
      if (next.done) return throwFailure('its output ended without a result')
      turn.progress()
      const parsed = message.safeParse(next.value).data
      if (!parsed) continue
      if (parsed.type === 'system' && parsed.subtype !== 'informational') begun.resolve(true)
      // A steer begins another of its turns, which an interrupt may have come too early for.
      if (result && parsed.type === 'system' && parsed.subtype === 'init') {
        result = undefined
        if (signal.aborted) interrupt()
      }
      if (parsed.type === 'result') result = parsed
      await handle(parsed, inquiry)
    }
    return result
  }

  async function requireStart(reading: Promise<Result>): Promise<Result> {
    if (await withTimeout(START_SECONDS * 1000, Promise.race([begun.promise, reading]))) return reading
    throw new Error(`Claude Code did not begin within ${START_SECONDS} s. Check that "${command.path} -p hi" answers.`)
  }

  const abort = (): void => aborted.resolve()
  signal.addEventListener('abort', abort)
  const result = requireStart(read())
  const interrupted = aborted.promise.then(() => {
    // Claude Code acknowledges and then ignores an interrupt that comes before the turn has begun.
    void begun.promise.then(interrupt)
    return withTimeout(INTERRUPT_MS, result)
  })
  try {
    return await Promise.race([result, interrupted, input.failed])
  } finally {
    signal.removeEventListener('abort', abort)
    input.stop()
    await program?.close(() => input.messages.end())
    query.close()
  }
}
