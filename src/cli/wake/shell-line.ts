// Command lines for Gemini CLI, which runs hooks and its model's commands in bash, or on Windows in PowerShell.
import { shellQuote } from '../../runtime/util/text.ts'

/** PowerShell also takes typographic quotes for quotes. */
const POWERSHELL_QUOTES = /['\u2018-\u201b]/g

export function shellLine(argv: string[], platform = process.platform): string {
  const isBare = (word: string): boolean => /^[\w-]+$/.test(word)
  if (platform !== 'win32') return argv.map((word) => (isBare(word) ? word : shellQuote(word))).join(' ')
  const quoted = argv.map((word) => (isBare(word) ? word : `'${word.replace(POWERSHELL_QUOTES, '$&$&')}'`))
  return `& ${quoted.join(' ')}`
}

/** Follows `wake`. Setup allows the command up to here, and the hook adds the conversation. */
export const WAITING_FLAGS = ['--gemini', 'wait', '--conversation']
