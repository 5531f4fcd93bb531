// Finds the program that the user's settings name.

import { closeSync, existsSync, openSync, readSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { NODE_SCRIPT, NOT_FROM_CURRENT_FOLDER } from '../../runtime/util/command-line.ts'
import { isFromWorkspace, locateProgram, programAt } from '../../runtime/util/find-program.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { pathFolders, programFolders } from '../../runtime/util/program-folders.ts'
import { orElse } from '../../runtime/util/shortage.ts'

type Variables = Record<string, string>

export interface ProgramSearch {
  path?: string
  /** The folders that were searched. */
  tried: string[]
  /** A program of that name that was not taken, because it is the workspace's. */
  passedOver?: string
}

/**
 * A bare name is looked for on PATH and in the usual folders, outside the workspace. A path is the user's own word, and
 * a relative one starts at the settings file. `configured` is the `env` that the settings give this program.
 */
export function findProgram(
  command: string,
  context: Pick<Context, 'env' | 'settingsFile' | 'workspace'>,
  configured: Variables = {},
): ProgramSearch {
  const { env, settingsFile } = context
  if (/[\\/]/.test(command)) {
    const given = resolve(
      dirname(settingsFile),
      command.replace(/^~(?=[\\/])/, () => homeOf(env)),
    )
    const isScript = process.platform === 'win32' && NODE_SCRIPT.test(given) && existsSync(given)
    return { path: isScript ? given : programAt(given), tried: [dirname(given)] }
  }
  const all = programFolders({ ...env, ...configured })
  const tried = all.filter((folder) => isOwnChoice(folder, env, configured) || !isFromWorkspace(folder, context))
  for (const folder of tried) {
    const path = isOwnChoice(folder, env, configured)
      ? programAt(join(folder, command))
      : locateProgram(command, context, [folder])
    if (path) return { path, tried }
  }
  return { tried, passedOver: all.map((folder) => programAt(join(folder, command))).find(Boolean) }
}

/** Whether the settings put this folder on the PATH, and do not just pass on the host's. */
function isOwnChoice(folder: string, env: Variables, { PATH }: Variables): boolean {
  return PATH !== undefined && pathFolders({ PATH }).includes(folder) && !pathFolders(env).includes(folder)
}

/**
 * The environment for a program that runs outside any sandbox. Its commands keep the workspace's folders on the PATH,
 * except one that would supply the `node` or the like that runs the program itself. Throws a `Refusal` if there is none.
 */
export function withOwnInterpreter(
  path: string,
  env: Variables,
  context: Pick<Context, 'env' | 'settingsFile' | 'workspace'>,
  configured: Variables = {},
): Variables {
  const interpreters = process.platform === 'win32' ? [] : interpreterOf(path)
  const has = (folder: string, names: string[]): boolean => names.some((name) => programAt(join(folder, name)))
  const isTheirs = (folder: string): boolean =>
    isFromWorkspace(folder, context) && !isOwnChoice(folder, context.env, configured)
  const folders = pathFolders(env).filter((folder) => !(isTheirs(folder) && has(folder, ['node', ...interpreters])))
  const [interpreter] = interpreters
  if (interpreter !== undefined && !folders.some((folder) => has(folder, interpreters))) {
    // npm installs a program beside the Node that ran it.
    if (has(dirname(path), interpreters)) folders.push(dirname(path))
    else
      throw new Refusal(
        'NO_PROVIDER',
        `${path} is a script for ${interpreter}, which is not on the PATH or in the usual folders. Install ${interpreter === 'node' ? 'Node.js from nodejs.org' : interpreter}, or give the program a PATH with it, in its "env" in ${context.settingsFile}.`,
      )
  }
  return { ...env, ...(process.platform === 'win32' && NOT_FROM_CURRENT_FOLDER), PATH: folders.join(delimiter) }
}

/** The program that a script's first line has `env` look for. */
function interpreterOf(path: string): string[] {
  return orElse([], () => {
    const [start, file] = [Buffer.alloc(256), openSync(path, 'r')]
    try {
      readSync(file, start)
    } finally {
      closeSync(file)
    }
    return /^#! *\S*\/env(?: +(?:-\S+|\S+=\S*))* +([\w.+-]+)\s/.exec(start.toString())?.slice(1) ?? []
  })
}

/** To append to "was not found", or nothing. */
export function whyPassedOver({ passedOver }: ProgramSearch): string {
  return passedOver ? ` (${passedOver} is the workspace's, and runs only if the settings give its full path)` : ''
}
