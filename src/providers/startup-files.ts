// Makes the shells of an external program run a script of ours before each command, without a change to the program's
// own PATH.

import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { shellQuote } from '../runtime/util/text.ts'

export interface StartupOptions {
  /** A new folder for the files. */
  folder: string
  /** The environment that the shells would get otherwise. */
  env: Readonly<Record<string, string | undefined>>
  /** The program itself gets the variables, and not only its commands. A shell that starts it must then pass them by. */
  reachProgram?: boolean
}

/** Returns the variables that lead bash and zsh to the files. The script runs after the user's login profile. */
export function startupFiles(script: string, { folder, env, reachProgram }: StartupOptions): Record<string, string> {
  const restore = (name: string): string =>
    env[name] === undefined ? `unset ${name}` : `export ${name}=${shellQuote(env[name])}`
  const isCommand = `[ -n "\${BASH_EXECUTION_STRING-}\${ZSH_EXECUTION_STRING-}" ] && [ "$PPID" != ${process.pid} ]`
  const guard = reachProgram ? [`${isCommand} || return 0`] : []
  const source = (file: string): string => `if [ -r "${file}" ]; then . "${file}"; fi`
  const ours = `. ${shellQuote(join(folder, 'script'))}`
  const usersZsh = (name: string): string => source(`\${ZDOTDIR:-$HOME}/${name}`)
  // Both variables are put back, so that a shell which the command starts keeps what the command has set.
  const first = [...guard, restore('BASH_ENV'), restore('ZDOTDIR')]
  const files = {
    script: [script],
    bash: [...first, source('${BASH_ENV-}'), ours],
    '.zshenv': [
      ...first,
      usersZsh('.zshenv'),
      `if [[ -o login ]]; then subagent_zdotdir=\${ZDOTDIR:-$HOME}; ZDOTDIR=${shellQuote(folder)}; else ${ours}; fi`,
    ],
    '.zprofile': [...guard, 'ZDOTDIR=$subagent_zdotdir', usersZsh('.zprofile'), ours],
  }
  mkdirSync(folder)
  for (const [name, lines] of Object.entries(files)) writeFileSync(join(folder, name), `${lines.join('\n')}\n`)
  return {
    // Bash expands the value as it would in double quotes.
    BASH_ENV: join(folder, 'bash').replace(/[\\$`]/g, '\\$&'),
    // A bash of the first level skips BASH_ENV if it takes its input for a remote login, as it does in Codex's sandbox.
    SHLVL: '1',
    ZDOTDIR: folder,
  }
}
