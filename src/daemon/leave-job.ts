// On Windows, Codex keeps each server in a job object that nothing can leave, and ends the job with the thread. A runtime
// or runner that the server starts would end too, under its children. One that WMI starts is no part of that job.

import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import type { CommandLine } from '../runtime/util/command-line.ts'
import { windowsProgram } from '../runtime/util/find-program.ts'
import { windowsPowerShell } from '../runtime/util/powershell.ts'

const TIMEOUT_MS = 20_000

/** 0x1000000 leaves WMI's own job, which limits memory, and 0x400 keeps the variables in Unicode. ShowWindow 0 hides the console. */
const SCRIPT = [
  '$ErrorActionPreference = [Management.Automation.ActionPreference]::Stop',
  '$given = $env:SUBAGENT_LAUNCH | ConvertFrom-Json',
  '$options = @{ CreateFlags = [uint32]0x1000400; ShowWindow = [uint16]0; EnvironmentVariables = [string[]]$given.env }',
  '$startup = New-CimInstance -ClassName Win32_ProcessStartup -ClientOnly -Property $options',
  '$call = @{ CommandLine = [string]$given.line; CurrentDirectory = [string]$given.cwd; ProcessStartupInformation = [CimInstance]$startup }',
  '(Invoke-CimMethod -ClassName Win32_Process -MethodName Create -Arguments $call).ProcessId',
].join('; ')

/** As a Windows program splits its command line. */
function quoted(word: string): string {
  return `"${word.replace(/\\+(?="|$)/g, '$&$&').replaceAll('"', '\\"')}"`
}

/** Resolves with the new process's id. It has no pipes. */
export async function startOutsideJob({ file, args, options }: CommandLine, cwd: string): Promise<number> {
  const env = Object.entries(options.env).map(([name, value = '']) => `${name}=${value}`)
  const launch = JSON.stringify({ line: [file, ...args].map(quoted).join(' '), cwd, env })
  const line = windowsPowerShell(SCRIPT, { SUBAGENT_LAUNCH: launch })
  const how = { ...line.options, cwd: windowsProgram(''), timeout: TIMEOUT_MS }
  // Node's own message would quote the whole script.
  const { stdout } = await promisify(execFile)(line.file, line.args, how).catch(() => ({ stdout: '' }))
  if (!/^[1-9]\d*$/.test(stdout.trim())) throw new Error('PowerShell or WMI did not start it')
  return Number(stdout)
}
