// Reads what is piped into `run`, `send` and `workflow`.
import { fstatSync } from 'node:fs'
import { Refusal } from '../runtime/contract/errors.ts'
import { MAX_TEXT_BYTES } from '../runtime/contract/input-limits.ts'
import { decode } from '../runtime/util/decode.ts'
import { writeLine } from './output.ts'
import { originOfStdin } from './stdin-origin.ts'

/** Node hands its children a socket, and writes at once if it has anything. A pipe may come from a slow command. */
const SOCKET_PATIENCE_MS = 1000
const PIPE_PATIENCE_MS = 3000

export interface StdinOption {
  /** True waits for it however long, false leaves it alone. */
  stdin?: boolean
  json?: boolean
}

function tooLarge(): Refusal {
  return new Refusal('LIMIT_EXCEEDED', 'stdin is over 4 MB. Save it in a file, and name that file in the text.')
}

function say(note: string): void {
  writeLine(process.stderr, [['yellow', `Note: ${note}`]])
}

/** Undefined if nothing came at first and `insists` is off. */
async function readStdin(insists: boolean, signal: AbortSignal | undefined): Promise<Buffer | undefined> {
  signal?.throwIfAborted()
  const { stdin } = process
  const chunks: Buffer[] = []
  let [bytes, gaveUp] = [0, false]
  const onSlow = (): void => {
    gaveUp = !insists && bytes === 0
    if (gaveUp) stdin.destroy()
    else if (!stdin.isTTY) say('Waiting for stdin to end.')
  }
  const timer = setTimeout(onSlow, fstatSync(0).isSocket() ? SOCKET_PATIENCE_MS : PIPE_PATIENCE_MS)
  signal?.addEventListener('abort', () => stdin.destroy())
  try {
    for await (const chunk of stdin as AsyncIterable<Buffer>) {
      chunks.push(chunk)
      bytes += chunk.length
      // UTF-16 takes two bytes for a letter.
      if (bytes > 2 * MAX_TEXT_BYTES) throw tooLarge()
    }
    return Buffer.concat(chunks)
  } catch (error) {
    signal?.throwIfAborted()
    if (gaveUp) return undefined
    throw error
  } finally {
    clearTimeout(timer)
  }
}

function textOf(bytes: Buffer): string {
  const text = decode(bytes)
  if (Buffer.byteLength(text) > MAX_TEXT_BYTES) throw tooLarge()
  return text
}

/** What was piped into the command unasked, unless it is blank. `use` ends the note that says what becomes of it. */
export async function pipedText(options: StdinOption, use: string, signal?: AbortSignal): Promise<string | undefined> {
  const isAsked = options.stdin === true
  // A terminal or /dev/null, which `nohup` opens so that it cannot be read.
  if (!isAsked && (options.stdin === false || fstatSync(0).isCharacterDevice())) return undefined
  const origin = isAsked ? undefined : originOfStdin()
  if (origin === 'script') {
    say("stdin is the calling script's, so it is not used. --stdin reads it, and --no-stdin hides this note.")
    return undefined
  }
  const bytes = await readStdin(origin !== 'unknown', signal)
  if (!bytes) {
    say('stdin is open but silent, so it is not used. --stdin waits for it, and --no-stdin saves this wait.')
    return undefined
  }
  const piped = textOf(bytes)
  if (piped.trim() === '') return undefined
  if (piped.includes('\0'))
    throw new Refusal(
      'INVALID_ARGUMENT',
      'stdin is not text. Attach an image or a PDF with --files, convert other text to UTF-8, or add --no-stdin.',
    )
  if (!options.json) say(`${bytes.length} bytes from stdin ${use}.`)
  if (piped.includes('\ufffd') && !bytes.includes('\ufffd')) say('Some of stdin is not UTF-8, and reads as \ufffd.')
  return piped
}

/** The text of a prompt or message: what was typed, then what was piped. `-` stands for stdin alone. */
export async function withStdin(typed: string, options: StdinOption, signal?: AbortSignal): Promise<string> {
  if (typed === '-' && options.stdin === false)
    throw new Refusal('INVALID_ARGUMENT', '"-" reads stdin, which --no-stdin forbids. Leave one of them out.')
  if (typed === '-') return textOf((await readStdin(true, signal)) ?? Buffer.alloc(0))
  const piped = await pipedText(options, 'are added to the text', signal)
  if (piped === undefined) return typed
  return typed.trim() === '' ? piped : `${typed}\n\n[Piped input]\n${piped.replace(/\r?\n$/, '')}\n[End of the input]`
}
