// What a model is told about its shell.

import { cloneAround } from '../../clone.ts'
import type { Scope } from '../../policy.ts'
import { realPathOrSelf } from '../../real-path.ts'
import type { ShellPrograms } from './programs.ts'
import type { WindowsShell } from './windows/find.ts'

const CALLS =
  'and get its output and any failing exit status. Each call is a new shell with no input, and ' +
  'whatever it started ends with it. For a server or a watcher use background, not "&": it runs as a job until you ' +
  'are done, and later commands reach its ports. Long output keeps its start and its end.'
const SANDBOXED =
  'It is sandboxed: keep temporary files in $TMPDIR, which lasts between calls. There is no network but the hosts ' +
  'that the user allowed.'
const PLACEHOLDERS = 'Blank entries such as opencode.json and .claude only hold the place of protected names.'
const ON_MAC = 'This is macOS: expect bash 3.2 and BSD tools (sed -i "", no timeout).'
const UNCONFINED =
  'No sandbox holds it, so keep to your scope yourself: write only in your directory and in $TMPDIR, which lasts ' +
  'between calls, and do nothing that a file tool refuses.'

const IN_BASH = 'Write paths as C:/folder, discard to /dev/null and never to NUL, and write a switch /x as //x.'
const IN_POWERSHELL = 'It is not bash: write $env:NAME and $null, and & before a quoted program.'
const ON_WINDOWS: Record<WindowsShell['name'], string> = {
  'Git Bash': IN_BASH,
  bash: IN_BASH,
  'PowerShell 7': IN_POWERSHELL,
  'Windows PowerShell 5.1': `${IN_POWERSHELL} && and || work between statements. Write files with the file tools: it adds a byte order mark.`,
}

export function describeShell({ cwd, sandbox, context }: Scope, { windows, linux }: ShellPrograms): string {
  if (windows) {
    const scope = sandbox === 'full-access' ? '' : ` ${UNCONFINED}`
    return `Run a command in ${windows.name} on Windows, ${CALLS} ${ON_WINDOWS[windows.name]}${scope}`
  }
  const basics = `Run a bash command, ${CALLS}${process.platform === 'darwin' ? ` ${ON_MAC}` : ''}`
  if (sandbox === 'full-access') return basics
  const clone = sandbox === 'read-only' ? undefined : cloneAround(cwd, realPathOrSelf(context.dataDir))
  const git =
    clone && !clone.isNarrowed
      ? 'Git can commit, merge and rebase on your branch.'
      : 'Git can read (status, diff, log) but not stage or commit.'
  return [basics, SANDBOXED, linux && PLACEHOLDERS, git].filter(Boolean).join(' ')
}

export function describeAbsence(problem: string): string {
  return `You cannot run commands, because ${problem} That is the user's to change. Say in your answer what you could not run.`
}
