// Finds the files and folders that the user's rules cover, for a sandbox that takes no patterns.

import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { isWithin } from '../../runtime/util/paths.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'
import type { Withheld } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'
import type { DenyRules, PathRule } from './rules.ts'
import { namePattern } from './wildcard.ts'

/** `**` does not look into these, which are large and hold nothing of the user's own. */
const SKIPPED = ['node_modules', '.git']

/** What is left of a rule's pattern. Nothing is left at a match. */
type Rest = { name: string; pattern: RegExp; next: Rest } | undefined

export async function withheldBy(rules: DenyRules, signal: AbortSignal): Promise<Withheld> {
  const [unreadable, unwritable] = await Promise.all([find(rules, 'read', signal), find(rules, 'write', signal)])
  return { unreadable, unwritable }
}

async function find({ paths, folders }: DenyRules, access: PathRule['access'], signal: AbortSignal): Promise<string[]> {
  const found = new Set<string>()
  const isInProject = (path: string): boolean => folders.some((folder) => isWithin(folder, path))
  const leadsToProject = (path: string): boolean => folders.some((folder) => isWithin(path, folder))

  async function visit(path: string, given: Rest[]): Promise<void> {
    signal.throwIfAborted()
    const rests = new Set(given)
    for (const rest of rests) if (rest?.name === '**') rests.add(rest.next)
    if (rests.has(undefined)) return void found.add(realPathOrSelf(path))
    // A rule such as //**/.env would otherwise search the whole disk.
    const isAbove = !isInProject(path) && leadsToProject(path)
    for (const entry of await patiently(() => readdir(path, { withFileTypes: true })).catch(unlessShortage([]))) {
      const inner = join(path, entry.name)
      const descends = entry.isDirectory() && !SKIPPED.includes(entry.name) && (!isAbove || leadsToProject(inner))
      const next = [...rests].flatMap((rest) => {
        if (rest?.name === '**') return descends ? [rest] : []
        return rest?.pattern.test(entry.name) ? [rest.next] : []
      })
      if (next.length > 0) await visit(inner, next)
    }
  }

  const wanted = paths.filter((rule) => rule.access === access)
  const restOf = ({ names }: PathRule): Rest =>
    names.reduceRight<Rest>((next, name) => ({ name, pattern: namePattern(name), next }), undefined)
  for (const base of new Set(wanted.map((rule) => rule.base)))
    if (existsSync(base)) await visit(base, wanted.filter((rule) => rule.base === base).map(restOf))
  return [...new Set([...found, ...(access === 'write' ? wanted.flatMap(plainPathOf) : [])])]
}

/** The path that a rule names outright, which must not be created either. */
function plainPathOf({ base, names }: PathRule): string[] {
  const plain = names[0] === '**' ? names.slice(1) : names
  const isPlain = !plain.some((name) => /[*?[\\]/.test(name)) && existsSync(join(base, ...plain.slice(0, -1)))
  return isPlain ? [realPathOrSelf(join(base, ...plain))] : []
}
