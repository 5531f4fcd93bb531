// Reads git's configuration, and overrides the parts through which a repository would run a program.

import { devNull } from 'node:os'

export interface Setting {
  /** Section and name are in lower case. */
  key: string
  value: string
  /** It comes from the repository's own files, and not from the user's or the system's. */
  isLocal: boolean
}

export type Override = [key: string, value: string]

/** Who commits where the user has set no identity. */
const FALLBACK_IDENTITY: Override[] = [
  ['user.name', 'subagent-mcp'],
  ['user.email', 'subagent-mcp@localhost'],
]

const ALWAYS: Override[] = [
  ['core.hooksPath', devNull],
  ['core.fsmonitor', 'false'],
  ['core.alternateRefsCommand', 'true'],
  ['core.quotePath', 'false'],
  // A worktree lies deeper than the user's checkout, and Git for Windows otherwise stops at 260 characters.
  ['core.longpaths', 'true'],
  ['submodule.recurse', 'false'],
  ['commit.gpgSign', 'false'],
  ['merge.verifySignatures', 'false'],
  ['merge.autoStash', 'false'],
  ['rerere.enabled', 'false'],
  ['gc.auto', '0'],
  ['maintenance.auto', 'false'],
  ['protocol.version', '2'],
  // Git LFS downloads nothing, since a child can name the server. A file that is not in the store stays a pointer.
  ['lfs.url', 'file:///dev/null'],
  ['lfs.skipDownloadErrors', 'true'],
]

/** From the fields of `git config --list --show-scope -z`. */
export function settingsIn(fields: string[]): Setting[] {
  return fields.flatMap((field, index) => {
    if (index % 2 === 0) return []
    const [key = '', ...lines] = field.split('\n')
    const isLocal = ['local', 'worktree'].includes(fields[index - 1] ?? '')
    return [{ key, value: lines.length > 0 ? lines.join('\n') : 'true', isLocal }]
  })
}

export function valueOf(settings: readonly Setting[], key: string): string | undefined {
  return settings.findLast((setting) => setting.key === key)?.value
}

export function missingIdentity(settings: readonly Setting[]): Override[] {
  return FALLBACK_IDENTITY.filter(([key]) => !valueOf(settings, key))
}

/** Switches off each hook, and the merge and transfer programs that the repository names. `filters.ts` does that for filters. */
export function safeOverrides(settings: readonly Setting[]): Override[] {
  const named = settings.flatMap(({ key, isLocal }): Override[] => {
    // Since git 2.54 a hook can be a config entry, which core.hooksPath does not reach.
    if (/^hook\..+\./.test(key)) return [[key.replace(/\w+$/, 'enabled'), 'false']]
    if (/^(branch\..+\.mergeoptions|lfs\.(.+\.)?standalonetransferagent|lfs\.customtransfer\..+\.path)$/.test(key))
      return [[key, '']]
    return isLocal && /^merge\..+\.driver$/.test(key) ? [[key, 'git merge-file %A %O %B']] : []
  })
  return [...ALWAYS, ...missingIdentity(settings), ...named]
}
