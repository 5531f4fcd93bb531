// Filters turn a file into what git stores, and back. Those of the user's own configuration run as they are. Of those
// that a repository defines, Git LFS and git-crypt run by our own definition, and any other only in the sandbox.

import { join } from 'node:path'
import { programAt } from '../util/find-program.ts'
import { type Override, type Setting, valueOf } from './config.ts'

export interface Filters {
  overrides: Override[]
  /** The repository's own, which our git switches off. */
  sandboxed: string[]
  /** Those of `sandboxed` that change a file when it is checked out. */
  smudging: string[]
  /** Whether a file with this attribute must not be staged by our git, which would store it unfiltered. */
  isBeyondUs(name: string): boolean
}

const GIT_CRYPT = /^git-crypt(?:-([\w-]+))?$/
const OFF = { clean: '', smudge: '', process: '', required: '' }

function isWellKnown(name: string): boolean {
  return name === 'lfs' || GIT_CRYPT.test(name)
}

/** Git LFS would run the program that it names. */
function hasLfsExtension(settings: readonly Setting[]): boolean {
  return settings.some(({ key, isLocal }) => isLocal && key.startsWith('lfs.extension.'))
}

function ownDefinition(name: string, settings: readonly Setting[], folders: string[]): Partial<typeof OFF> | undefined {
  const isInstalled = (program: string): boolean => folders.some((folder) => programAt(join(folder, program)))
  if (!isWellKnown(name) || !isInstalled(name === 'lfs' ? 'git-lfs' : 'git-crypt')) return undefined
  if (name === 'lfs' && hasLfsExtension(settings)) return undefined
  if (name === 'lfs') return { ...OFF, process: 'git-lfs filter-process', required: 'true' }
  // Git skips `clean` and `smudge` if `process` is set, even to nothing.
  if (valueOf(settings, `filter.${name}.process`) !== undefined) return undefined
  const key = GIT_CRYPT.exec(name)?.[1]
  const flag = key === undefined ? '' : ` --key-name=${key}`
  return { clean: `git-crypt clean${flag}`, smudge: `git-crypt smudge${flag}`, required: 'true' }
}

/** `folders` are the PATH that git gets. */
export function filtersOf(settings: readonly Setting[], folders: string[]): Filters {
  const namesIn = (some: readonly Setting[]): string[] => [
    ...new Set(some.flatMap(({ key }) => /^filter\.(.+)\.\w+$/s.exec(key)?.[1] ?? [])),
  ]
  const local = namesIn(
    settings.filter(({ key, isLocal }) => isLocal || (key.startsWith('filter.lfs.') && hasLfsExtension(settings))),
  ).map((name) => ({
    name,
    definition: ownDefinition(name, settings, folders),
  }))
  const sandboxed = local.filter(({ definition }) => !definition).map(({ name }) => name)
  const defined = namesIn(settings)
  const isSet = (key: string): boolean => !['', 'cat'].includes(valueOf(settings, key) ?? '')
  return {
    overrides: local.flatMap(({ name, definition = OFF }) =>
      Object.entries(definition).map(([key, value]): Override => [`filter.${name}.${key}`, value]),
    ),
    sandboxed,
    smudging: sandboxed.filter((name) => isSet(`filter.${name}.smudge`) || isSet(`filter.${name}.process`)),
    // A locked git-crypt repository defines no filter, and git would then store a secret in plain text.
    isBeyondUs: (name) => sandboxed.includes(name) || (isWellKnown(name) && !defined.includes(name)),
  }
}
