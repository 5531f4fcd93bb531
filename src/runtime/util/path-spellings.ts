// The ways in which Windows and macOS spell a path, beyond folders and names.

import { lstatSync, readlinkSync } from 'node:fs'
import { join, parse, resolve, sep } from 'node:path'
import { ifPossible } from './if-possible.ts'
import { realFolder } from './paths.ts'

const DEVICE = /^(con|prn|aux|nul|(com|lpt)[\d¹²³]|conin\$|conout\$) *(\..*)?$/i
/** These reach any file by its number, or by a path that `realpath` leaves as it is. */
const MAC_BYPASS = /^\/\.(vol|file|nofollow|resolve)(\/|$)/i
const MAX_LINKS = 63

function isWindows(): boolean {
  return process.platform === 'win32'
}

/** What two paths have in common if some file system takes them for one. */
export function foldPath(path: string): string {
  // By way of the capitals, since macOS takes ß for ss.
  const folded = path
    .normalize('NFKC')
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replace(/\p{Cf}/gu, '')
  // A firmlink gives all of the user's files this second real path.
  return process.platform === 'darwin' ? folded.replace(/^\/system\/volumes\/data(\/|$)/, '/') : folded
}

/** `\\?\C:\a` is `C:\a`, and `\\?\UNC\host\share` is `\\host\share`. Programs disagree on a `..` in such a path. */
export function withoutLongPrefix(path: string): string {
  if (!isWindows() || path.split(/[\\/]/).includes('..')) return path
  return path.replace(/^[\\/]{2}\?[\\/](?=[a-z]:[\\/])/i, '').replace(/^[\\/]{2}\?[\\/]UNC(?=[\\/])/i, '\\')
}

/** Git Bash prints `C:\a` as `/c/a`, and a URL has it as `/c:/a`. */
export function withDriveLetter(path: string): string {
  return isWindows() ? path.replace(/^\/([a-z]):?(\/|$)/i, '$1:/') : path
}

/** A pattern for file names. On Windows a backslash parts folders, unless it is one of the two in `\[slug\]`. */
export function withSlashes(pattern: string): string {
  return isWindows() ? pattern.replace(/\\\[([^\\/]*)\\\]/g, '[$1]').replaceAll('\\', '/') : pattern
}

/**
 * Why this absolute path names no ordinary file. Node would take such a name to the letter and other programs would
 * not, so it could pass a guard as one file and be opened as another.
 */
export function whyNoFile(path: string): string | undefined {
  if (process.platform === 'darwin' && MAC_BYPASS.test(resolve(path)))
    return 'it is a special path of macOS. Give the ordinary path of the file.'
  if (!isWindows()) return undefined
  if (/^\\\\[?.]\\/.test(path)) return String.raw`it is a device's path. Give an ordinary one, such as C:\folder\file.`
  for (const name of path.slice(parse(path).root.length).split(sep)) {
    if (name.includes(':'))
      return String.raw`a colon in a name means a stream or a drive to Windows. Leave it out, or give a full path such as C:\folder\file.`
    if (/[. ]$/.test(name)) return 'Windows drops a dot or a space at the end of a name. Leave it out.'
    if (DEVICE.test(name)) return `Windows keeps the name ${name} for a device. Use another name.`
  }
  return undefined
}

function shareOf(path: string): string | undefined {
  return /^\\\\[^\\]+\\[^\\]+/.exec(path)?.[0].toLowerCase()
}

/**
 * The network share that this absolute path leads to, also through links, unless one of `places` is on it. Windows
 * sends the user's login to whichever host a path names, so nothing may so much as look there.
 */
export function foreignShareOf(path: string, places: readonly string[], linksLeft = MAX_LINKS): string | undefined {
  if (!isWindows()) return undefined
  const share = shareOf(path)
  const isOnIt = (place: string): boolean => shareOf(place) === share || shareOf(realFolder(place) ?? '') === share
  if (share !== undefined && !places.some(isOnIt)) return share
  let folder = parse(path).root
  const names = path.slice(folder.length).split(sep)
  for (const [index, name] of names.entries()) {
    const entry = join(folder, name)
    const stats = ifPossible(() => lstatSync(entry))
    if (!stats) break
    const target = stats.isSymbolicLink() && linksLeft > 0 && ifPossible(() => readlinkSync(entry))
    if (target) {
      const next = resolve(realFolder(folder) ?? folder, withoutLongPrefix(target), ...names.slice(index + 1))
      // A volume that is mounted in a folder is a local disk.
      return /^\\\\\?\\Volume\{/i.test(next) ? undefined : foreignShareOf(next, places, linksLeft - 1)
    }
    folder = entry
  }
  return undefined
}
