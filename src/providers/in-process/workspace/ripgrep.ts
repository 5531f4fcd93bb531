import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:os'
import { relative, sep } from 'node:path'
import { promisify } from 'node:util'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { nativeProgram, RIPGREP } from '../../../runtime/util/build.ts'
import { errorWith, isShortage } from '../../../runtime/util/errno.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { head, oneLine } from '../../../runtime/util/text.ts'
import type { ToolContext } from './define.ts'
import { Mistake } from './mistake.ts'

export interface RipgrepSearch {
  /** A real path. Ripgrep runs there, and follows no link below it. */
  folder: string
  flags: string[]
  /** One file in the folder. Default: all of it. */
  file?: string
  /** Descriptors of open files to search instead. The output names them by `pathOfDescriptor`. */
  descriptors?: number[]
  separator: '\0' | '\n'
}

const FLAGS = ['--no-config', '--no-ignore-global', '--no-ignore-messages', '--hidden', '--null', '--color=never']

const ABOUT_A_FILE = /^(rg: )?(\.[\\/]|\/proc\/self\/fd\/)/
const SHORTAGES = ['EMFILE', 'ENFILE', 'EAGAIN', 'ENOMEM'] as const

/** The programs that have shown themselves to be a ripgrep that runs. */
const working = new Set<string>()

/** The path under which ripgrep sees `descriptors[index]`. It inherits them after stdin, stdout and stderr. */
export function pathOfDescriptor(index: number): string {
  return `/proc/self/fd/${index + 3}`
}

/** Yields the records that ripgrep prints. The process ends if the caller stops iterating, or the call is aborted. */
export async function* ripgrep(search: RipgrepSearch, call: ToolContext): AsyncGenerator<string> {
  const { folder, flags, file = '', descriptors: files, separator } = search
  const rgPath = findRipgrep()
  // The last glob that matches wins, so these exclusions go after the model's globs.
  const hidden = call.policy.unreadable
    .filter((path) => isWithin(folder, path))
    .map((path) => `--glob=!/${escapeGlob(relative(folder, path))}`)
  const targets = files?.map((_, index) => pathOfDescriptor(index)) ?? [`./${file}`]
  const child = spawn(rgPath, [...FLAGS, ...flags, '--glob=!.git', ...hidden, '--', ...targets], {
    cwd: folder,
    env: {},
    signal: call.signal,
    stdio: ['ignore', 'pipe', 'pipe', ...(files ?? [])],
    windowsHide: true,
  })
  await once(child, 'spawn').catch((error: unknown) => {
    throw notStarted(messageOf(error), error)
  })
  let errorText = ''
  let shortage: string | undefined
  child.on('error', (error) => (errorText ||= error.message))
  const closed = new Promise((resolve) => child.on('close', resolve))
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    errorText = head(errorText + text, 600)
    shortage ??= SHORTAGES.find((errno) => text.includes(`(os error ${constants.errno[errno]})`))
  })
  try {
    let partial = ''
    for await (const chunk of child.stdout?.setEncoding('utf8') ?? []) {
      working.add(rgPath)
      const records = `${partial}${chunk}`.split(separator)
      partial = records.pop() ?? ''
      yield* records
    }
    await closed
    call.signal.throwIfAborted()
    if (!child.signalCode && !working.has(rgPath)) await checkRuns(rgPath, call.signal)
    // Status 1 means no match.
    if (child.exitCode === 0 || child.exitCode === 1) return
    if (child.exitCode === 2 && !ABOUT_A_FILE.test(errorText))
      throw new Mistake(`The search failed. ${adviceOn(errorText)}`)
    if (shortage) throw errorWith(shortage, `Ripgrep failed with ${shortage}`)
    if (child.signalCode) throw new Error(`The search was ended by ${child.signalCode}. Try a smaller folder.`)
    if (child.exitCode !== 2) throw new Error(`Ripgrep exited with status ${child.exitCode}: ${errorText}`)
    // Their names are left out, since the child may have no right to know them.
    call.remark('[Some files or folders could not be read, and were left out.]')
  } finally {
    child.kill()
    await closed
  }
}

function notStarted(why: string, cause?: unknown): Error {
  return new Error(`Ripgrep could not be started (${why}), so nothing was searched. Use read_file.`, { cause })
}

/** A program that lacks a library, or a file that was cut short, can end just as a search with no match does. */
async function checkRuns(rgPath: string, signal: AbortSignal): Promise<void> {
  const how = { env: {}, signal, windowsHide: true }
  const { stdout } = await promisify(execFile)(rgPath, ['--version'], how).catch((error: unknown) => {
    signal.throwIfAborted()
    throw isShortage(error) ? error : notStarted(head(oneLine(messageOf(error)), 300), error)
  })
  if (!stdout.startsWith('ripgrep')) throw notStarted(`${rgPath} is damaged`)
  working.add(rgPath)
}

function findRipgrep(): string {
  try {
    return nativeProgram(RIPGREP)
  } catch (error) {
    throw new Error(`Ripgrep is not installed (${messageOf(error)}). Use read_file.`)
  }
}

function adviceOn(errorText: string): string {
  if (errorText.includes('unrecognized file type')) return 'There is no such type. Use glob instead, as in *.tsx.'
  // Ripgrep's own advice is a flag that the model cannot pass.
  if (errorText.includes('--multiline')) return 'A pattern cannot span lines. Search for one of them, with context.'
  return `Check the pattern; a backslash makes a symbol literal.\n${errorText.trim()}`
}

function escapeGlob(path: string): string {
  return path
    .split(sep)
    .map((name) => name.replace(/[\\*?[\]{} ]/g, '\\$&'))
    .join('/')
}
