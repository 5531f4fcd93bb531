import { type CommandLine, commandLine } from './command-line.ts'
import { windowsProgram } from './find-program.ts'

/** Runs a script of ours in the PowerShell that comes with Windows. Give it data in `env`, where it stays text. */
export function windowsPowerShell(script: string, env: Record<string, string>): CommandLine {
  const args = ['-NoLogo', '-NoProfile', '-NonInteractive', '-InputFormat', 'None', '-Command', script]
  return commandLine(windowsProgram('WindowsPowerShell/v1.0/powershell.exe'), args, env)
}
