import { randomUUID } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { basename } from 'node:path'
import type { Command } from 'commander'
import { absolutePath } from '../config/data-dir.ts'
import type { Receipt, Service, WorkflowOptions } from '../runtime/contract/api.ts'
import { messageOf, Refusal } from '../runtime/contract/errors.ts'
import type { Settlement } from '../runtime/contract/notice.ts'
import { brokenLineOf, decode } from '../runtime/util/decode.ts'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { homeOf } from '../runtime/util/paths.ts'
import { typedQuote } from '../runtime/util/text.ts'
import { addCommand, commandLine, resolveId } from './command.ts'
import { addStartOptions, type StartFlags, startAndWatch } from './foreground.ts'
import { writeLine } from './output.ts'
import { pipedText, withStdin } from './stdin.ts'

type Options = StartFlags & { args?: string; resumeFrom?: string }

const STDIN = '-'

function invalid(detail: string): Refusal {
  return new Refusal('INVALID_ARGUMENT', detail)
}

function pathOf(typed: string): string {
  return absolutePath(typed, process.cwd(), homeOf(process.env))
}

function isFile(typed: string): boolean {
  return ifPossible(() => !statSync(pathOf(typed)).isDirectory()) ?? false
}

/** A bare word is always a name, so that a file called `build` does not take the place of that workflow. */
function namesFile(typed: string): boolean {
  return /[\\/]|\.[cm]?js$/i.test(typed) || (typed.includes('.') && isFile(typed))
}

function readText(typed: string, fix: string): string {
  let bytes: Buffer
  try {
    bytes = readFileSync(pathOf(typed))
  } catch (error) {
    throw invalid(`${typed} cannot be read (${messageOf(error)}). ${fix}`)
  }
  const line = brokenLineOf(bytes)
  if (line === undefined) return decode(bytes)
  throw invalid(`Line ${line} of ${typed} is not UTF-8 text. Save the file as UTF-8.`)
}

async function scriptOf(typed: string | undefined, options: Options, signal: AbortSignal): Promise<WorkflowOptions> {
  if (typed === undefined && options.resumeFrom !== undefined) return {}
  if (!typed?.trim()) throw invalid('Give a script file, the name of a saved workflow, or --resume-from.')
  if (typed === STDIN) return { script: await withStdin(typed, options, signal) }
  if (!namesFile(typed)) return { name: typed }
  const script = readText(typed, 'Correct the path. A saved workflow goes by its name, with no folder or ending.')
  const mayHaveName = options.resumeFrom !== undefined || /\bexport\s+\w+\s+meta\b/.test(script)
  return { script, label: mayHaveName ? undefined : basename(typed) }
}

function parseArgs(text: string, source: string): unknown {
  try {
    return JSON.parse(text)
  } catch (error) {
    const fix =
      process.platform === 'win32'
        ? 'Windows PowerShell and cmd remove the quotes in it, so save it in a file and give that.'
        : `Give JSON such as '{"to":"fr"}' or '"text"', or a file that holds it.`
    throw invalid(`${source} is not JSON (${messageOf(error)}). ${fix}`)
  }
}

async function argsOf(typed: string | undefined, options: Options, signal: AbortSignal): Promise<unknown> {
  const { args } = options
  if (args === STDIN) return parseArgs(await withStdin(args, options, signal), 'stdin')
  const piped = typed === STDIN ? undefined : await pipedText(options, "are the script's args, as text", signal)
  if (args === undefined) return piped
  if (piped !== undefined) throw invalid('Both --args and stdin give args. Leave out --args, or add --no-stdin.')
  const isInline = !isFile(args) || ifPossible((): unknown => JSON.parse(args)) !== undefined
  return isInline ? parseArgs(args, '--args') : parseArgs(readText(args, 'Check its permissions.'), args)
}

/** The runtime has only the script's text. */
function withSource(error: unknown, typed: string | undefined): unknown {
  if (!(error instanceof Refusal) || typed === undefined || error.code === 'UNAVAILABLE') return error
  if (typed === STDIN || namesFile(typed))
    return new Refusal(error.code, `${typed === STDIN ? 'stdin' : typed}: ${error.detail}`)
  return isFile(typed) ? new Refusal(error.code, `${error.detail} To run the file, write ./${typed}.`) : error
}

async function begin(
  service: Service,
  typed: string | undefined,
  options: Options,
  signal: AbortSignal,
): Promise<Receipt> {
  if (typed === STDIN && options.args === STDIN)
    throw invalid('stdin cannot be both the script and --args. Put one of them in a file.')
  const { label, ...source } = await scriptOf(typed, options, signal)
  const args = await argsOf(typed, options, signal)
  const resumeFrom = options.resumeFrom === undefined ? undefined : await resolveId(service, options.resumeFrom)
  const request = { ...source, args, resumeFrom, label: options.description ?? label, callId: randomUUID() }
  return service.workflow(request, signal).catch((error) => Promise.reject(withSource(error, typed)))
}

function sayHowToResume({ agent_id, stop_reason, workflow }: Settlement, typed = STDIN, { json }: Options): void {
  if (json || (stop_reason === 'completed' && !workflow?.failed)) return
  const word = /^[\w./-]+$/.test(typed) ? typed : typedQuote(typed)
  // With the file, so that an edit counts. A pipe cannot be read again.
  const file = namesFile(typed) && ifPossible(() => statSync(pathOf(typed)).isFile()) ? `${word} ` : ''
  writeLine(process.stderr, `To run what is left: ${commandLine(`workflow ${file}--resume-from ${agent_id}`)}`)
}

export function addWorkflowCommand(program: Command, entryPoint: string): void {
  const command = addCommand(
    program,
    'workflow [file-or-name]',
    'run a script that directs agents, show its progress on stderr and its value on stdout (piped input is its args, or with "-" the script)',
  )
  addStartOptions(command)
    .option('--args <json or file>', 'the value of "args" in the script; "-" reads JSON from stdin')
    .option('--resume-from <id>', 'run that workflow again, but only the calls that are new, changed or failed')
    .action((typed: string | undefined, options: Options) =>
      startAndWatch(entryPoint, options, {
        begin: (service, signal) => begin(service, typed, options, signal),
        after: (result) => sayHowToResume(result, typed, options),
      }),
    )
}
