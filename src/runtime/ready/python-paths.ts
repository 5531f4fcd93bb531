// Finds and moves the whole paths that Python's installers write into an environment.

import { dirname, isAbsolute, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import * as z from 'zod'
import { shellQuote } from '../util/text.ts'
import { entryAt, namesIn, orUndefined, readText } from './files.ts'
import type { Job } from './job.ts'
import { movedThroughLinks } from './moves.ts'

export const SCRIPTS = process.platform === 'win32' ? 'Scripts' : 'bin'

/** Returns what takes the place of a path, if anything does. */
export type Move = (path: string) => string | undefined

/** Linux cuts a longer first line, before version 5.1. */
const MAX_SHEBANG = 127
/** A script's first line, or the three that installers write where a path will not do in the first. */
const SHEBANG = /^#!\/bin\/sh\n'''exec' ["']?(.+?)["']?( -\w+)? "\$0" "\$@"\n' '''.*|^#! ?(\/.*?)( -\w+)?$/m

/** The site-packages folders of an environment or of an installation of Python. None is a link, as lib64 is. */
export function sitesOf(prefix: string): string[] {
  const versions = namesIn(join(prefix, 'lib')).filter((name) => /^(python|pypy)\d/.test(name))
  const folders = process.platform === 'win32' ? ['Lib'] : versions.map((name) => join('lib', name))
  return folders
    .filter((folder) => entryAt(join(prefix, folder))?.isDirectory())
    .flatMap((folder) => ['site-packages', 'dist-packages'].map((name) => join(prefix, folder, name)))
    .filter((site) => entryAt(site)?.isDirectory())
}

/** The files by which a site-packages leads to code elsewhere: setuptools, hatch and meson each add a module. */
export function pointersIn(site: string): string[] {
  return namesIn(site).filter((name) => /\.(pth|egg-link)$|^_.*editable.*\.py$/.test(name))
}

/** `file` is where that text came from. */
export function movePointer(file: string, text: string, move: Move): string {
  if (file.endsWith('.py')) return moveLiterals(text, move)
  // The second line of an egg-link is relative to the first.
  return text.replace(file.endsWith('.pth') ? /^[^#\r\n].*/gm : /^.+/, (line) =>
    /^import\s/.test(line) ? moveLiterals(line, move) : (move(resolve(dirname(file), line.trimEnd())) ?? line),
  )
}

function moveLiterals(code: string, move: Move): string {
  return code.replace(/'[^'\n]*'|"[^"\n]*"/g, (literal) => {
    const path = literal.slice(1, -1).replaceAll('\\\\', '\\')
    const target = isAbsolute(path) ? move(path) : undefined
    return target === undefined ? literal : JSON.stringify(target)
  })
}

/** What a site-packages would import from the source, as paths of the worktree. `isModule`: not a folder to search. */
export async function editablesIn(job: Job, site: string): Promise<{ target: string; isModule: boolean }[]> {
  const found: { target: string; isModule: boolean }[] = []
  for (const name of pointersIn(site)) {
    movePointer(join(site, name), (await readText(job, join(site, name))) ?? '', (path) => {
      const target = movedThroughLinks(job.record.moves, path)
      if (target !== undefined) found.push({ target, isModule: name.endsWith('.py') })
      return undefined
    })
  }
  return found
}

const origin = z.looseObject({
  url: z.string(),
  dir_info: z.looseObject({ editable: z.boolean().optional() }).optional(),
})

/** The file or folder that a package was installed from, by its `direct_url.json`. */
export function parseOrigin(text = ''): { path: string; fields: z.infer<typeof origin> } | undefined {
  return orUndefined(() => {
    const fields = origin.parse(JSON.parse(text))
    return { path: fileURLToPath(fields.url), fields }
  })
}

/** Gives a script another interpreter. The data directory has a space in its path on macOS. */
export function moveShebang(text: string, move: Move): string {
  const found = SHEBANG.exec(text)
  const old = found?.index === 0 ? (found[1] ?? found[3]) : undefined
  const python = old === undefined ? undefined : move(old)
  if (!found || python === undefined) return text
  const flags = found[2] ?? found[4] ?? ''
  const plain = `#!${python}${flags}`
  const viaShell = `#!/bin/sh\n'''exec' "${python.replace(/["$`\\]/g, '\\$&')}"${flags} "$0" "$@"\n' '''`
  return (/\s/.test(python) || Buffer.byteLength(plain) > MAX_SHEBANG ? viaShell : plain) + text.slice(found[0].length)
}

/** Makes the `activate` of sh, csh or fish name `folder`. Python leaves out quotes that its own path did not need. */
export function moveActivate(text: string, folder: string): string {
  const old = /VIRTUAL_ENV(?:=|\s+)(?:\$\(cygpath )?["']?((?:\/|[A-Za-z]:\\)[^"'\r\n]*?)["']?\)?\r?$/m.exec(text)?.[1]
  if (old === undefined) return text
  const spellings = text.replaceAll(`"${old}"`, () => old).replaceAll(`'${old}'`, () => old)
  return spellings.replaceAll(old, () => shellQuote(folder))
}

/**
 * The same as `moveShebang` for a script on Windows, which is a program, then that line, then a zip file. Nothing if
 * the program is of another make, as uv's are.
 */
export function moveLauncher(bytes: Buffer, move: Move): Buffer | undefined {
  const found = /#!"?([^"\0\r\n]+\.exe)"?(?=[^\0\r\n]*[\r\n]+PK)/.exec(bytes.toString('latin1'))
  const python = found?.[1] && move(Buffer.from(found[1], 'latin1').toString())
  if (!found || !python) return undefined
  const [before, after] = [bytes.subarray(0, found.index), bytes.subarray(found.index + found[0].length)]
  return Buffer.concat([before, Buffer.from(`#!"${python}"`), after])
}
