import { spawn } from 'node:child_process'
import { relative, sep } from 'node:path'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { head } from '../../../runtime/util/text.ts'
import type { Call } from './define.ts'

export interface Search {
  /** A real path. Ripgrep runs there, and follows no link below it. */
  folder: string
  flags: string[]
  /** One file in the folder. Default: all of it. */
  file?: string
  /** Open files to search instead. Records name them by `pathOfOpen`. */
  open?: number[]
  separator: '\0' | '\n'
}

const FLAGS = ['--no-config', '--no-ignore-global', '--no-messages', '--hidden', '--null', '--color=never']

export function pathOfOpen(index: number): string {
  return `/proc/self/fd/${index + 3}`
}

/** The records that ripgrep prints. Leaving the loop, or the call's signal, ends the process. */
export async function* ripgrep(search: Search, call: Call): AsyncGenerator<string> {
  const { folder, flags, file = '', open: files, separator } = search
  const { rgPath } = await import('@vscode/ripgrep').catch((error: unknown) => {
    throw new Error(`Ripgrep is not installed (${messageOf(error)}). Use read_file, and say so in your answer.`)
  })
  // The last glob that matches wins, so these follow the model's.
  const hidden = call.policy.unreadable
    .filter((path) => isWithin(folder, path))
    .map((path) => `--glob=!/${literal(relative(folder, path))}`)
  const targets = files?.map((_, index) => pathOfOpen(index)) ?? [`./${file}`]
  const child = spawn(rgPath, [...FLAGS, ...flags, '--glob=!.git', ...hidden, '--', ...targets], {
    cwd: folder,
    env: {},
    signal: call.signal,
    stdio: ['ignore', 'pipe', 'pipe', ...(files ?? [])],
    windowsHide: true,
  })
  let complaint = ''
  child.on('error', (error) => (complaint ||= error.message))
  const closed = new Promise((resolve) => child.on('close', resolve))
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (complaint = head(complaint + text, 600)))
  try {
    let open = ''
    for await (const chunk of child.stdout?.setEncoding('utf8') ?? []) {
      const records = `${open}${chunk}`.split(separator)
      open = records.pop() ?? ''
      yield* records
    }
    await closed
    call.signal.throwIfAborted()
    if (child.signalCode) throw new Error(`The search was ended by ${child.signalCode}. Try a smaller folder.`)
    // Status 1 is no match, and a silent 2 is a file that could not be opened.
    if (child.exitCode !== 0 && child.exitCode !== 1 && complaint) {
      throw new Error(`The search failed. Check the pattern; a backslash makes a symbol literal.\n${complaint.trim()}`)
    }
  } finally {
    child.kill()
    await closed
  }
}

function literal(path: string): string {
  return path
    .split(sep)
    .map((name) => name.replace(/[\\*?[\]{} ]/g, '\\$&'))
    .join('/')
}
