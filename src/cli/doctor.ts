import { type Command, InvalidArgumentError } from 'commander'
import { addCommand, ctrlC, decimalNumber, type JsonOption } from './command.ts'
import type { CheckStatus, Finding } from './doctor/check.ts'
import { print, type Style, type Text } from './output.ts'

type Options = JsonOption & { spend?: boolean; timeout: number }

const MAX_SECONDS = 3600
const STYLES: Record<CheckStatus, Style> = {
  ok: 'green',
  info: 'dim',
  skipped: 'dim',
  unverified: 'cyan',
  warning: 'yellow',
  failure: 'red',
}

function seconds(typed: string): number {
  const given = decimalNumber(typed)
  if (given > 0 && given <= MAX_SECONDS) return given
  throw new InvalidArgumentError(`Give more than 0 and at most ${MAX_SECONDS}.`)
}

function render(findings: Finding[], { spend }: Options): Text {
  const count = (wanted: CheckStatus): number => findings.filter(({ status }) => status === wanted).length
  const column = 'unverified  '.length
  const lines = findings.flatMap(
    ({ check, status, message }): Exclude<Text, string> => [
      [STYLES[status], status.padEnd(column)],
      ['bold', check],
      // Indented, so that a line of another program's output cannot look like a finding.
      `: ${message.replaceAll('\n', `\n${' '.repeat(column)}`)}\n`,
    ],
  )
  const hint = !spend && count('unverified') > 0 ? ' Add --spend to try each provider with one tiny request.' : ''
  return [...lines, `\n${count('failure')} failure(s), ${count('warning')} warning(s).${hint}`]
}

export function addDoctorCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'doctor', 'check the settings, the runtime, the sandbox and each provider, and give each fix')
    .option('--spend', 'also run one tiny one-shot on each usable provider, which costs tokens')
    .option('--timeout <seconds>', 'the longest that one check may take', seconds, 60)
    .action(async (options: Options) => {
      const { runChecks } = await import('./doctor/run-checks.ts')
      const signal = ctrlC()
      const findings = await runChecks({ entryPoint, spend: options.spend, seconds: options.timeout, signal })
      const ok = findings.every(({ status }) => status !== 'failure')
      if (!signal.aborted) print(options, { ok, checks: findings }, render(findings, options))
      if (!ok) process.exitCode ??= 1
      // A plugin's timer, or a check that timed out, would keep the process alive.
      process.stdout.write('', () => process.exit())
    })
}
