// Finds the program that the user's settings name.

import { closeSync, existsSync, openSync, readSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { NODE_SCRIPT, NOT_FROM_CURRENT_FOLDER } from '../../runtime/util/command-line.ts'
import { programAt, realPath, workspaceTest } from '../../runtime/util/find-program.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { pathFolders, programFolders } from '../../runtime/util/program-folders.ts'
import { orElse } from '../../runtime/util/shortage.ts'

type Variables = Record<string, string>

/** Some versions of Claude Desktop put this on the PATH, ahead of Claude Code. It opens the application. */
const DESKTOP_ALIAS = /\\WindowsApps\\claude(\.exe)?$/i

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
  const isTheirs = workspaceTest(context)
  const search: ProgramSearch = { tried: [] }
  for (const folder of programFolders({ ...env, ...configured })) {
    if (DESKTOP_ALIAS.test(join(folder, command))) continue
    const path = programAt(join(folder, command))
    if (path && !isOwnChoice(folder, env, configured) && (isTheirs(folder) || isTheirs(path)))
      search.passedOver ??= path
    else if (path) return { path, tried: search.tried }
    else search.tried.push(folder)
  }
  return search
}

/** Whether the settings put this folder on the PATH, and do not just pass on the host's. */
function isOwnChoice(folder: string, env: Variables, { PATH }: Variables): boolean {
  return PATH !== undefined && pathFolders({ PATH }).includes(folder) && !pathFolders(env).includes(folder)
}

/**
 * The environment for a program that runs outside any sandbox. Its commands keep the workspace's folders on the PATH, but
 * one with the `node` or the like that would run the program itself goes behind the user's. Throws a `Refusal` if the
 * user has none.
 */
export function withOwnInterpreter(
  path: string,
  env: Variables,
  context: Pick<Context, 'env' | 'settingsFile' | 'workspace'>,
  configured: Variables = {},
): Variables {
  const start = process.platform === 'win32' ? undefined : startOf(path)
  const interpreter = start && /^#! *\S*\/env(?: +(?:-\S+|\S+=\S*))* +([\w.+-]+)\s/.exec(start)?.[1]
  const isTheirs = workspaceTest(context)
  let folders = pathFolders(env)
  // A shim in shell or cmd starts `node` too. A compiled program needs neither.
  const names = start === undefined || start.startsWith('#!') ? new Set([interpreter || 'node', 'node']) : []
  for (const name of names) {
    const having = folders.flatMap((folder) => {
      const found = programAt(join(folder, name))
      return found ? { folder, found } : []
    })
    // The user has chosen the environment of a program in the workspace, and the Node that runs this process.
    const own = having.find(
      ({ folder, found }) =>
        !isTheirs(folder) ||
        isOwnChoice(folder, context.env, configured) ||
        folder === dirname(path) ||
        realPath(found) === process.execPath,
    )
    const theirs = having.slice(0, own && having.indexOf(own)).map(({ folder }) => folder)
    folders = folders
      .filter((folder) => !theirs.includes(folder))
      .flatMap((folder) => (folder === own?.folder ? [folder, ...theirs] : folder))
    if (own || name !== interpreter) continue
    // npm installs a program beside the Node that ran it.
    if (programAt(join(dirname(path), name))) folders.push(dirname(path))
    else throw noInterpreter(path, name, having[0]?.found, context.settingsFile)
  }
  return { ...env, ...(process.platform === 'win32' && NOT_FROM_CURRENT_FOLDER), PATH: folders.join(delimiter) }
}

function noInterpreter(path: string, name: string, passedOver: string | undefined, settingsFile: string): Refusal {
  const install = `Install ${name === 'node' ? 'Node.js from nodejs.org' : name}`
  const why = passedOver
    ? `and the only one, ${passedOver}, is the workspace's. ${install}, or make that the program's "command" and put the script first in its "args"`
    : `which is not on the PATH or in the usual folders. ${install}, or give the program a PATH with it, in its "env"`
  return new Refusal('NO_PROVIDER', `${path} is a script for ${name}, ${why} in ${settingsFile}.`)
}

/** Enough of a file for a script's first line. */
function startOf(path: string): string {
  return orElse('', () => {
    const [start, file] = [Buffer.alloc(256), openSync(path, 'r')]
    try {
      readSync(file, start)
    } finally {
      closeSync(file)
    }
    return start.toString()
  })
}

/** To append to "was not found", or nothing. */
export function whyPassedOver({ passedOver }: ProgramSearch): string {
  return passedOver
    ? ` (${passedOver} is the workspace's, and runs only if "command" in the settings is that full path)`
    : ''
}
