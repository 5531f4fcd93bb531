// Command lines for Gemini CLI, which runs hooks and its model's commands in bash, or on Windows in PowerShell.
import { powerShellQuote, shellQuote } from '../../runtime/util/text.ts'

export function shellLine(argv: string[], platform = process.platform): string {
  const isBare = (word: string): boolean => /^[\w-]+$/.test(word)
  if (platform !== 'win32') return argv.map((word) => (isBare(word) ? word : shellQuote(word))).join(' ')
  const quoted = argv.map((word) => (isBare(word) ? word : powerShellQuote(word)))
  return `& ${quoted.join(' ')}`
}

/** Follows `wake`. Setup allows the command up to here, and the hook adds the conversation. */
export const WAITING_FLAGS = ['--gemini', 'wait', '--conversation']
