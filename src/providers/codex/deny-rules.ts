// What the user has forbidden in Codex's own configuration.

import { readdirSync, readFileSync } from 'node:fs'
import { isAbsolute, join, resolve } from 'node:path'
import * as z from 'zod'
import type { Scope } from '../../runtime/contract/sandbox.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { realPathOrSelf } from '../real-path.ts'

/** A path has an access, or a table of paths below it. Some keys are options instead. */
const filesystem = z.record(z.string(), z.unknown())
export const permissionProfiles = z.record(
  z.string(),
  z.object({ extends: z.string().nullish(), filesystem: filesystem.nullish() }),
)
type Profiles = z.infer<typeof permissionProfiles>
type Filesystem = z.infer<typeof filesystem>

/** How deep Codex looks on Linux for the files that a denied pattern matches. */
const SCAN_DEPTH = 'glob_scan_max_depth'

const isDenial = (access: unknown): boolean => access === 'deny' || access === 'none'

function filesystemOf(profiles: Profiles, name: string | null | undefined): Filesystem {
  const { [name ?? '']: profile, ...others } = profiles
  if (!profile) return {}
  const merged = filesystemOf(others, profile.extends)
  for (const [path, access] of Object.entries(profile.filesystem ?? {})) {
    const below = filesystem.safeParse(access).data
    merged[path] = below ? { ...filesystem.safeParse(merged[path]).data, ...below } : access
  }
  return merged
}

/** The entries of the user's default profile that deny a path, as they are written there. */
export function deniedPathsOf(profiles: Profiles, name: string | null | undefined): Filesystem {
  const all = filesystemOf(profiles, name)
  const denied = Object.entries(all).flatMap(([path, access]): [string, unknown][] => {
    // To deny ":root" is how a profile begins that lists what is open. Our sandbox says that instead.
    if (isDenial(access)) return path.startsWith(':') ? [] : [[path, access]]
    const below = Object.entries(filesystem.safeParse(access).data ?? {}).filter(([, each]) => isDenial(each))
    return below.length > 0 ? [[path, Object.fromEntries(below)]] : []
  })
  if (denied.length > 0 && typeof all[SCAN_DEPTH] === 'number') denied.push([SCAN_DEPTH, all[SCAN_DEPTH]])
  return Object.fromEntries(denied)
}

/** The real paths that such entries name. Codex's patterns match only files, and stay in force in a granted folder. */
export function deniedFoldersOf(denied: Filesystem, { cwd, context }: Scope): string[] {
  const home = homeOf(context.env)
  return Object.entries(denied).flatMap(([path, access]) => {
    const base = /^:(workspace|project)_roots$/.test(path) ? cwd : path.replace(/^~(?=[\\/]|$)/, () => home)
    const below = Object.keys(filesystem.safeParse(access).data ?? { '.': access })
    return isAbsolute(base) ? below.map((name) => realPathOrSelf(resolve(base, name))) : []
  })
}

/** Whether a rule forbids a command, or wants a person asked. Codex enforces these itself. */
export function forbidsCommands(home: string): boolean {
  const folder = join(home, 'rules')
  return orElse([], () => readdirSync(folder))
    .filter((name) => name.endsWith('.rules'))
    .some((name) => /["'](forbidden|prompt)["']/.test(orElse('', () => readFileSync(join(folder, name), 'utf8'))))
}
