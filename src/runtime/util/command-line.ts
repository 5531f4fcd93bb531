// What to hand to Node's `spawn` so that a program gets its arguments as text, on every system.

import { existsSync, readFileSync } from 'node:fs'
import { dirname, isAbsolute, join } from 'node:path'
import { type Environment, WINDOWS_VARIABLE, withFoldedNames } from './environment.ts'
import { windowsProgram } from './find-program.ts'
import { readShim } from './npm-shim.ts'
import { isNamedNode, programFolders, windowsFolder } from './program-folders.ts'

/** Keeps cmd, and programs in Node or Go, from looking for a program in their current folder before the PATH. */
export const NOT_FROM_CURRENT_FOLDER = { NODEFAULTCURRENTDIRECTORYINEXEPATH: '1' }

export const NODE_SCRIPT = /\.[cm]?js$/i

export interface CommandLine {
  file: string
  args: string[]
  options: { env: Environment; windowsHide: true; windowsVerbatimArguments?: true }
}

/** `path` is a full path, as `locateProgram` gives. Throws if Windows could not run it with these arguments. */
export function commandLine(path: string, args: readonly string[], given: Environment): CommandLine {
  if (!isAbsolute(path)) throw new Error(`"${path}" is not the full path of a program`)
  if (process.platform !== 'win32') return { file: path, args: [...args], options: { env: given, windowsHide: true } }

  const env = withSystemVariables(given)
  const options = { env, windowsHide: true } as const
  if (NODE_SCRIPT.test(path)) return { file: nodeFor(path, env), args: [path, ...args], options }
  if (!/\.(cmd|bat)$/i.test(path)) return { file: path, args: [...args], options }

  // cmd would take a shim's `node` from the current folder, cut its line at 8,191 characters and refuse a line break.
  const shim = readShim(readFileSync(path, 'utf8'), dirname(path))
  if (shim && existsSync(shim.target)) {
    const { target, nodeFlags, nodePath } = shim
    if (!nodeFlags) return commandLine(target, args, env)
    if (nodePath) env.NODE_PATH = [nodePath, env.NODE_PATH].filter(Boolean).join(';')
    return { file: nodeFor(path, env), args: [...nodeFlags, target, ...args], options }
  }
  const line = [path, ...args].map((word) => forBatchFile(word, path)).join(' ')
  return {
    file: windowsProgram('cmd.exe'),
    args: ['/d', '/e:on', '/v:off', '/s', '/c', `"${line}"`],
    options: { ...options, env: { ...env, ...NOT_FROM_CURRENT_FOLDER }, windowsVerbatimArguments: true },
  }
}

/** Claude Desktop passes on few of them. With no PATHEXT, PowerShell sets it to ".CPL" and then finds no program. */
function withSystemVariables(given: Environment): Record<string, string | undefined> {
  const system = Object.entries(process.env).filter(([name]) => WINDOWS_VARIABLE.test(name))
  const env = withFoldedNames({ ...Object.fromEntries(system), ...given })
  if (!/\.EXE/i.test(env.PATHEXT ?? '')) env.PATHEXT = '.COM;.EXE;.BAT;.CMD'
  env.COMSPEC ||= windowsProgram('cmd.exe')
  env.WINDIR ||= windowsFolder()
  return env
}

/** As a shim chooses: the Node beside it, or else the first on the PATH. */
function nodeFor(script: string, env: Environment): string {
  const beside = NODE_SCRIPT.test(script) ? [] : [dirname(script)]
  const nodes = [...beside, ...programFolders(env)].map((folder) => join(folder, 'node.exe'))
  const node = nodes.find((each) => existsSync(each)) ?? [process.execPath].find(isNamedNode)
  if (node) return node
  throw new Error(`${script} needs Node.js, which was not found. Install it from nodejs.org`)
}

/**
 * Inside quotes cmd acts only on `%` and on a quote. A doubled quote keeps it inside however often the line is read, and
 * `%cd:~,%`, which expands to nothing, keeps each `%` from starting a variable's name.
 */
function forBatchFile(word: string, path: string): string {
  if (/[\r\n]/.test(word))
    throw new Error(`${path} is a batch file, which cannot be given a line break. Name the program that it starts`)
  // Backslashes count double before a quote, the closing one too.
  const quoted = word.replace(/\\+(?="|$)/g, '$&$&')
  return `"${quoted.replaceAll('"', '""').replaceAll('%', '%%cd:~,%')}"`
}
