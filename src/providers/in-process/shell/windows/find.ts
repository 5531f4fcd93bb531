// Finds the shell for commands on Windows, and says when none may run.
//
// No sandbox holds them. That of @anthropic-ai/sandbox-runtime is an alpha that needs an administrator to install, runs
// every child under one account, which could then write in its siblings' folders, and cannot start a program that was
// installed for one user, as Node often is. So commands need a person's consent: the setting `windowsCommands`.

import { dirname, join } from 'node:path'
import { answerTo, fieldOrVariable, isExtension } from '../../../../runtime/contract/extension-form.ts'
import type { Scope } from '../../../../runtime/contract/sandbox.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { variable } from '../../../../runtime/util/environment.ts'
import { isFromWorkspace, locateProgram, programAt, windowsProgram } from '../../../../runtime/util/find-program.ts'
import { isWithin } from '../../../../runtime/util/paths.ts'
import { programFolders, windowsFolder } from '../../../../runtime/util/program-folders.ts'

export interface WindowsShell {
  name: 'Git Bash' | 'bash' | 'PowerShell 7' | 'Windows PowerShell 5.1'
  path: string
}

export function isPowerShell({ name }: WindowsShell): boolean {
  return name === 'PowerShell 7' || name === 'Windows PowerShell 5.1'
}

/** The cause and the fix. */
export function whyNotAllowed({ sandbox, context }: Scope): string | undefined {
  if (sandbox === 'full-access') return undefined
  const cause = 'Windows has no sandbox for commands'
  if (sandbox === 'read-only')
    return `${cause}, so a read-only child runs none. Commands need the workspace-write sandbox, and the user's consent.`
  if (context.settings.windowsCommands) return undefined
  return `${cause}, and the user has not allowed them to run without one. To let them run with all the user's rights, ${howToAllow(context)}.`
}

function howToAllow({ env, settingsFile }: Context): string {
  const setting = `"windowsCommands" in ${settingsFile}`
  const field = fieldOrVariable(env, 'windows_commands')
  if (answerTo(env, 'windows_commands')?.toLowerCase() === 'true')
    return `remove ${setting} from this project's entry of "workspaces", which outranks ${field}`
  if (isExtension(env)) return `tick ${field}`
  return answerTo(env, 'windows_commands')
    ? `set ${field}, which outranks ${setting}, to true`
    : `set ${setting} to true`
}

/** Bash comes first, since models and projects' scripts know it best. */
export function findWindowsShell(context: Context): WindowsShell | undefined {
  const { env } = context
  const first = (paths: string[]): string | undefined =>
    paths.find((path) => programAt(path, '.exe') && !isFromWorkspace(path, context))
  const folders = programFolders(env)
  const programs = variable(env, 'ProgramFiles') ?? 'C:\\Program Files'

  // Git puts only its `cmd` folder on the PATH. Scoop puts a shim there.
  const gits = folders.filter((folder) => programAt(join(folder, 'git'), '.exe'))
  const roots = gits.flatMap((folder) => ['..', '../..', '../apps/git/current'].map((way) => join(folder, way)))
  const gitBash = first(roots.filter(hasMsys).map((root) => join(root, 'bin/bash.exe')))
  if (gitBash) return { name: 'Git Bash', path: gitBash }

  // The bash.exe of Windows itself starts WSL, where the project's programs and packages do not work.
  const isWsl = (folder: string): boolean => isWithin(windowsFolder(), folder) || /\\WindowsApps\\?$/i.test(folder)
  const bash = first(folders.filter((folder) => !isWsl(folder)).map((folder) => join(folder, 'bash.exe')))
  if (bash) return { name: 'bash', path: bash }

  const pwsh = locateProgram('pwsh', context, [...folders, join(programs, 'PowerShell/7')])
  if (pwsh) return { name: 'PowerShell 7', path: pwsh }
  const builtIn = first([windowsProgram('WindowsPowerShell/v1.0/powershell.exe')])
  return builtIn === undefined ? undefined : { name: 'Windows PowerShell 5.1', path: builtIn }
}

function hasMsys(root: string): boolean {
  return dirname(root) !== root && programAt(join(root, 'usr/bin/bash.exe'), '.exe') !== undefined
}
