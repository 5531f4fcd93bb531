import { CommanderError } from 'commander'
import { asRefusal, Refusal } from '../runtime/contract/errors.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import { print, writeLine } from './output.ts'

const HINTS: Record<string, string> = {
  'commander.unknownOption': 'Text that begins with "-" goes last, after "--". ',
  'commander.excessArguments': 'Put text of several words in quotes. ',
}

function usageError({ code, message }: CommanderError): Refusal {
  const what = code === 'commander.help' ? 'a command is missing' : message.replace(/^error: |\.$/g, '')
  return new Refusal(
    'INVALID_ARGUMENT',
    `${ellipsize(oneLine(what), 400)}. ${HINTS[code] ?? ''}Add --help to see the usage.`,
  )
}

/** Says why a command failed, in the same form for a wrong command line as for a refusal. */
export function printFailure(error: unknown, args: readonly string[]): void {
  // Ctrl-C, or commander's way to end --help and --version.
  if (process.exitCode === 130 || (error instanceof CommanderError && error.exitCode === 0)) return
  const { code, detail, message } = error instanceof CommanderError ? usageError(error) : asRefusal(error)
  process.exitCode ||= 1
  const wantsJson = args.find((arg) => arg === '--' || arg === '--json') === '--json'
  if (wantsJson) print({ json: true }, { error: { code, message: detail } }, '')
  writeLine(process.stderr, [['red', message]])
}
