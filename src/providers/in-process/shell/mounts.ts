// Turns the rules for a command's paths into the mounts of its sandbox on Linux.

import { mkdirSync, type Stats, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { withAncestors } from '../../ancestors.ts'

/** What one command may touch. All are real paths. */
export interface PathRules {
  /** The folders that it may write to, besides `temporary`. */
  roots: string[]
  temporary: string
  /** Paths under `roots` that it may not write to. They need not exist. */
  readOnly: string[]
  /** Paths that it may neither read nor write. */
  hidden: string[]
  /** Readable although they lie in a hidden folder. */
  exempt: string[]
}

interface Mount {
  path: string
  kind: 'exempt' | 'read-only' | 'writable' | 'hidden'
  isFolder: boolean
  /** The nearest mount above it. */
  parent?: Mount
}

export interface MountPlan {
  /** Each comes before those inside it. */
  mounts: Mount[]
  /**
   * The folders between a writable mount and the mounts in it. A command could rename one and put its own in that place,
   * but Linux renames no mount point. They are mounted first and then covered, since files cannot be renamed or linked
   * across a mount in use.
   */
  pins: string[]
}

/** In the sandbox its files seem to have another owner, for which ssh refuses to start. */
const SSH_INCLUDES = '/etc/ssh/ssh_config.d'

export function planMounts({ roots, temporary, readOnly, hidden, exempt }: PathRules): MountPlan {
  // Of two rules for one path, the later counts.
  const wanted = new Map<string, Mount>()
  const want = (kind: Mount['kind'], paths: string[]): void => {
    for (const asked of paths) {
      const found = inspect(asked)
      const isRestriction = kind === 'read-only' || kind === 'hidden'
      if (found && (isRestriction || found.path === asked))
        wanted.set(found.path, { path: found.path, kind, isFolder: found.stats.isDirectory() })
    }
  }
  want('exempt', exempt)
  want('writable', [...roots, temporary])
  want('read-only', readOnly)
  // The sandbox has a /proc of its own.
  want('hidden', [...hidden.filter((path) => path !== '/proc'), SSH_INCLUDES])

  const mounts = new Map<string, Mount>()
  const pins = new Set<string>()
  for (const mount of [...wanted.values()].sort((a, b) => a.path.length - b.path.length)) {
    const above = withAncestors(dirname(mount.path))
    const distance = above.findIndex((folder) => mounts.has(folder))
    const parent = mounts.get(above[distance] ?? '')
    if (!changesAccess(mount.kind, parent?.kind)) continue
    mounts.set(mount.path, { ...mount, parent })
    if (parent?.kind === 'writable') for (const folder of above.slice(0, distance)) pins.add(folder)
  }
  return { mounts: [...mounts.values()], pins: [...pins].sort() }
}

/** A read-only mount inside a hidden folder would even show what is hidden. */
function changesAccess(kind: Mount['kind'], around: Mount['kind'] | undefined): boolean {
  if (kind === 'read-only') return around === 'writable'
  if (kind === 'exempt') return around === 'hidden'
  return kind === 'writable' || around !== 'hidden'
}

/** A folder that we may not enter stands for what is in it: a command could give itself the right. */
function inspect(path: string): { path: string; stats: Stats } | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false })
    return stats && { path, stats }
  } catch (error) {
    return errnoOf(error) === 'EACCES' ? inspect(dirname(path)) : undefined
  }
}

/** `sources` gives the folders that are to be mounted from another place than their own. */
export function bwrapMounts({ mounts, pins }: MountPlan, sources?: Map<string, string>): string[] {
  const argsOf = ({ path, kind, isFolder }: Mount): string[] => {
    if (kind === 'hidden') return isFolder ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path]
    return [kind === 'writable' ? '--bind' : '--ro-bind', sources?.get(path) ?? path, path]
  }
  return ['--ro-bind', '/', '/', ...pins.toReversed().flatMap((path) => ['--tmpfs', path]), ...mounts.flatMap(argsOf)]
}

/**
 * For a plan with many mounts. Bubblewrap reads the whole mount table again for each, which takes ten seconds for 1,400,
 * and it takes no more than 3,000. So `mount --all` makes the pins, and a view of each writable folder with its
 * read-only mounts, from the table `fstab`. Bubblewrap is left to mount those views. `folder` is a private one.
 */
export function stageMounts({ mounts, pins }: MountPlan, folder: string): { fstab: string; args: string[] } {
  const views = join(folder, 'views')
  const writable = mounts.filter(({ kind }) => kind === 'writable')
  const sources = new Map(writable.map(({ path }, index) => [path, join(views, String(index))]))
  for (const view of sources.values()) mkdirSync(view, { recursive: true })
  const inView = ({ path, parent }: Mount): string =>
    join(sources.get(parent?.path ?? '') ?? views, path.slice(parent?.path.length))
  const rows = [
    ...[...sources].map(([path, view]) => [path, view, 'none', 'rbind']),
    ...mounts
      .filter(({ kind }) => kind === 'read-only')
      // A user namespace may not drop `nosuid` or `nodev` where the file system has them.
      .map((mount) => [mount.path, inView(mount), 'none', 'bind,ro,nosuid,nodev']),
    ...pins.map((path) => [path, path, 'none', 'rbind']),
  ]
  const escaped = (field: string): string =>
    field.replace(/[\0- \\]/g, (mark) => `\\${mark.charCodeAt(0).toString(8).padStart(3, '0')}`)
  const fstab = join(folder, 'fstab')
  writeFileSync(fstab, rows.map((row) => `${row.map(escaped).join(' ')}\n`).join(''))
  const rest = { mounts: mounts.filter(({ kind }) => kind !== 'read-only'), pins: [] }
  // The views are covered, because nothing is hidden in them.
  return { fstab, args: [...bwrapMounts(rest, sources), '--tmpfs', views] }
}
