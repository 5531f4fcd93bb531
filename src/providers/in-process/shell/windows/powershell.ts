// Runs a command in PowerShell as bash would run it: in UTF-8, and with the exit status of its last statement.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { CommandLine } from '../run.ts'
import { SUCCEEDED, withoutChainOperators } from './chains.ts'
import type { WindowsShell } from './find.ts'

/**
 * Windows ends all that is in this job when PowerShell exits or is killed. The `JobKeeper` may come too late for a short
 * command that leaves a server. 0x2000 is KILL_ON_JOB_CLOSE, in the extended limits (class 9). `Add-Type` takes a second.
 */
const JOIN_JOB = `
  $type = [Reflection.Emit.AssemblyBuilder]::DefineDynamicAssembly([Reflection.AssemblyName]'Job', 'Run').DefineDynamicModule('Job').DefineType('Job')
  $declare = { $type.DefinePInvokeMethod($args[0], 'kernel32.dll', 'Public, Static, PinvokeImpl', 'Standard', $args[1], [Type[]]$args[2], 'Winapi', 'Unicode').SetImplementationFlags('PreserveSig') }
  & $declare CreateJobObjectW ([IntPtr]) ([IntPtr], [IntPtr])
  & $declare SetInformationJobObject ([bool]) ([IntPtr], [int], [byte[]], [int])
  & $declare AssignProcessToJobObject ([bool]) ([IntPtr], [IntPtr])
  $kernel = $type.CreateType()
  $limits = [byte[]]::new($(if ([IntPtr]::Size -eq 8) { 144 } else { 112 }))
  $limits[17] = 0x20
  $job = $kernel::CreateJobObjectW([IntPtr]::Zero, [IntPtr]::Zero)
  $null = $kernel::SetInformationJobObject($job, 9, $limits, $limits.Length) -and $kernel::AssignProcessToJobObject($job, [IntPtr]-1)`

/** Without `Out-Default`, `exit` would drop a table that is still being laid out. */
const START = `
try { & {${JOIN_JOB}
} } catch { $Error.Clear() }
$OutputEncoding = [Text.UTF8Encoding]::new($false)
try { [Console]::OutputEncoding = $OutputEncoding } catch { $Error.Clear() }
if ($PSVersionTable.PSVersion.Major -lt 6) { $PSDefaultParameterValues['*:Encoding'] = 'utf8' }
$ProgressPreference = 'SilentlyContinue'
$TMPDIR = $env:TMPDIR
[Console]::Out.Write("$([char]2)subagent-mcp$([char]3)")
$subagentText = [IO.File]::ReadAllText($env:SUBAGENT_COMMAND_FILE)
$env:SUBAGENT_COMMAND_FILE = $env:SUBAGENT_START_FILE = $null
try {
  $null = [ScriptBlock]::Create($subagentText)
  $subagentCommand = [ScriptBlock]::Create($subagentText + "\`n\`n" + {$subagentPassed = ${SUCCEEDED}})
} catch {
  [Console]::Out.WriteLine($_.Exception.GetBaseException().Message)
  exit 1
}
$subagentPassed = $true
. $subagentCommand | Out-Default
if ($subagentPassed) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }
`

/** `folder` is for this command alone. The text goes through a file, so that nothing has to be quoted. */
export function powerShellLine({ name, path }: WindowsShell, text: string, folder: string): CommandLine {
  const isOld = name === 'Windows PowerShell 5.1'
  const [start, command] = [join(folder, 'start'), join(folder, 'command')]
  writeFileSync(start, START)
  writeFileSync(command, isOld ? withoutChainOperators(text) : text)
  const run = '. ([ScriptBlock]::Create([IO.File]::ReadAllText($env:SUBAGENT_START_FILE)))'
  return {
    // `npm` is the script npm.ps1, which the default policy refuses. This lifts it for one process.
    args: [path, '-NoLogo', '-NoProfile', '-NonInteractive', '-ExecutionPolicy', 'Bypass', '-Command', run],
    env: {
      SUBAGENT_START_FILE: start,
      SUBAGENT_COMMAND_FILE: command,
      // With the value that PowerShell 7 leaves to a host started from it, 5.1 cannot load its own modules.
      ...(isOld && { PSMODULEPATH: undefined }),
    },
  }
}
