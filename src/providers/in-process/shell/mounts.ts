// Turns the rules for a command's paths into the mounts of its sandbox on Linux.

import { mkdirSync, readFileSync, type Stats, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { withAncestors } from '../../../runtime/util/paths.ts'

/** What one command may touch. All are real paths. */
export interface PathRules {
  /** The folders that it may write to, besides `scratch`. */
  roots: string[]
  /** Its private ones, such as $TMPDIR. */
  scratch: string[]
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

export function planMounts({ roots, scratch, readOnly, hidden, exempt }: PathRules): MountPlan {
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
  want('writable', [...roots, ...scratch])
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
    mounts.set(mount.path, mount)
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

export function bwrapMounts({ mounts, pins }: MountPlan): string[] {
  const argsOf = ({ path, kind, isFolder }: Mount): string[] => {
    if (kind === 'hidden') return isFolder ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path]
    return [kind === 'writable' ? '--bind' : '--ro-bind', path, path]
  }
  return ['--ro-bind', '/', '/', ...pins.toReversed().flatMap((path) => ['--tmpfs', path]), ...mounts.flatMap(argsOf)]
}

/**
 * For a plan with many mounts. Bubblewrap reads the whole mount table again for each, which takes seconds for a thousand,
 * and it takes no more than 3,000. So this leaves it the `rest`, and writes the pins and the plain read-only mounts to
 * the table `fstab`, for `mount --all` to make inside the sandbox. `folder` is a private one.
 */
export function deferMounts({ mounts, pins }: MountPlan, folder: string): { fstab: string; rest: MountPlan } {
  // `mount --all` would skip a path that is a mount point, and cannot cover one that has a mount inside.
  const existing = readFileSync('/proc/self/mounts', 'utf8')
    .split('\n')
    .map((line) =>
      (line.split(' ')[1] ?? '/').replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number(`0o${code}`))),
    )
  const others = mounts.filter(({ kind }) => kind !== 'read-only').map(({ path }) => path)
  const occupied = new Set([...existing, ...others].flatMap(withAncestors))
  const isPlain = ({ path }: Mount): boolean => !occupied.has(path)

  const [view, empty, fstab] = [join(folder, 'view'), join(folder, 'empty'), join(folder, 'fstab')]
  for (const each of [view, empty]) mkdirSync(each)
  const rows = [
    // The pins are made in a second view of everything, which is then covered.
    ['/', view, 'none', 'rbind'],
    ...pins.toReversed().map((path) => [empty, view + path, 'none', 'bind']),
    [empty, view, 'none', 'bind'],
    // A user namespace may not drop the `nosuid` and `nodev` that bubblewrap has set.
    ...mounts.filter(isPlain).map(({ path }) => [path, path, 'none', 'bind,ro,nosuid,nodev']),
  ]
  const escaped = (field: string): string =>
    field.replace(/[\s\\]/g, (mark) => (mark > '~' ? mark : `\\${mark.charCodeAt(0).toString(8).padStart(3, '0')}`))
  writeFileSync(fstab, rows.map((row) => `${row.map(escaped).join(' ')}\n`).join(''))
  return { fstab, rest: { mounts: mounts.filter((mount) => !isPlain(mount)), pins: [] } }
}
