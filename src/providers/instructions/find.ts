// Finds the instruction files of one folder, or the user's own, each with what it imports.

import { existsSync, readdirSync, statSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { withDriveLetter } from '../../runtime/util/path-spellings.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { between, withOriginal } from '../project.ts'
import { realPathOrSelf } from '../real-path.ts'
import { hostHomes } from '../skill-folders.ts'
import { importsIn, namesDocument } from './imports.ts'
import { type Owner, Reader, type TextFile } from './reader.ts'
import { type Matcher, scopeOf } from './rule-paths.ts'

const CODEX_FILES = ['AGENTS.override.md', 'AGENTS.md']
const CLAUDE_FILES = ['CLAUDE.md', '.claude/CLAUDE.md']
/** Where a project has these besides the ones above, they nearly always say the same. */
const OTHER_FILES = ['.github/copilot-instructions.md', '.cursorrules', 'GEMINI.md']

interface RuleKind {
  folder: string
  name: RegExp
  /** When a rule that names no files applies. */
  otherwise: 'always' | 'never'
}

const CLAUDE_RULES: RuleKind = { folder: '.claude/rules', name: /\.md$/i, otherwise: 'always' }
const RULE_KINDS: RuleKind[] = [
  CLAUDE_RULES,
  { folder: '.cursor/rules', name: /\.mdc$/i, otherwise: 'never' },
  { folder: '.github/instructions', name: /\.instructions\.md$/i, otherwise: 'never' },
]

const MAX_IMPORT_DEPTH = 5
const MAX_IMPORTS = 100
const MAX_RULE_ENTRIES = 500

export interface Instruction extends TextFile {
  owner: Owner
  /** A rule or an import, which gives way where not all files fit. */
  isExtra?: boolean
}

/** Instructions that hold only for the files under `base` that match. */
export interface PathRule extends Matcher {
  base: string
  files: Instruction[]
}

export interface Found {
  files: Instruction[]
  rules: PathRule[]
}

export function joined(all: readonly Found[]): Found {
  return { files: all.flatMap(({ files }) => files), rules: all.flatMap(({ rules }) => rules) }
}

export async function findUsers(reader: Reader): Promise<Found> {
  const { claude, codex } = hostHomes(reader.site.context.env)
  const files = [
    ...(await firstOf(reader, codex, CODEX_FILES, 'user')),
    ...(await firstOf(reader, claude, ['CLAUDE.md'], 'user')),
  ]
  const rules = await rulesIn(reader, join(claude, 'rules'), CLAUDE_RULES, { base: reader.project.top, owner: 'user' })
  return joined([{ files, rules: [] }, rules])
}

/** People keep a CLAUDE.md above several projects. Outside their home, anyone could have put one there. */
export async function findAbove({ site, project, notes }: Reader): Promise<Found> {
  const files: Instruction[] = []
  for (const top of between(realPathOrSelf(homeOf(site.context.env)), project.origin ?? project.top).slice(0, -1)) {
    const reader = new Reader(site, { top, folders: [top] }, notes)
    for (const name of ['CLAUDE.md', 'CLAUDE.local.md']) files.push(...(await firstOf(reader, top, [name], 'project')))
  }
  return { files, rules: [] }
}

export async function findIn(reader: Reader, folder: string): Promise<Found> {
  const files = await firstOf(reader, folder, CODEX_FILES, 'project')
  for (const name of CLAUDE_FILES) files.push(...(await firstOf(reader, folder, [name], 'project')))
  if (files.length === 0) files.push(...(await firstOf(reader, folder, OTHER_FILES, 'project')))
  const all: Found[] = [{ files, rules: [] }]
  for (const kind of RULE_KINDS)
    all.push(await rulesIn(reader, join(folder, kind.folder), kind, { base: folder, owner: 'project' }))
  return joined([...all, { files: await firstOf(reader, folder, ['CLAUDE.local.md'], 'project'), rules: [] }])
}

async function firstOf(reader: Reader, folder: string, names: string[], owner: Owner): Promise<Instruction[]> {
  for (const name of names) {
    const path = join(folder, name)
    const file = await reader.read(path, owner)
    if (file) return withImports(reader, { ...file, owner }, path)
  }
  return []
}

/** `asked` differs from the file's path where a worktree lacks the file. Its imports are still the worktree's. */
async function withImports(reader: Reader, first: Instruction, asked: string): Promise<Instruction[]> {
  const home = homeOf(reader.site.context.env)
  const files = [first]
  async function follow(file: Instruction, from: string, depth: number): Promise<void> {
    // The user's file may lead into the project, whose authors must not gain the user's reach by that.
    const owner = reader.isInProject(file.real) ? 'project' : file.owner
    for (const written of importsIn(file.text)) {
      const target = withDriveLetter(written).replace(/^~(?=[\\/])/, () => home)
      const path = [from, file.real].map((each) => resolve(dirname(each), target)).find((each) => isFile(reader, each))
      if (path === undefined) {
        if (namesDocument(written)) reader.leaveOut(`@${written} of ${file.path}`, 'there is no such file.')
      } else if (depth > MAX_IMPORT_DEPTH || files.length > MAX_IMPORTS) {
        reader.leaveOut(path, `imports end after ${MAX_IMPORT_DEPTH} levels or ${MAX_IMPORTS} files.`)
      } else {
        const found = await reader.read(path, owner)
        if (!found || files.some(({ real }) => real === found.real)) continue
        const imported = { ...found, owner, isExtra: true }
        files.push(imported)
        await follow(imported, path, depth + 1)
      }
    }
  }
  await follow(first, asked, 1)
  return files
}

function isFile(reader: Reader, path: string): boolean {
  return orElse(false, () => {
    const located = reader.locate(path)
    return located !== undefined && (reader.isRemote(located) || statSync(located).isFile())
  })
}

async function rulesIn(
  reader: Reader,
  folder: string,
  kind: RuleKind,
  { base, owner }: { base: string; owner: Owner },
): Promise<Found> {
  const found: Found = { files: [], rules: [] }
  const names = withOriginal(reader.project, folder).flatMap((each) => namesUnder(reader, each, owner))
  for (const name of [...new Set(names)].filter((each) => kind.name.test(each)).sort()) {
    const path = join(folder, name)
    const file = await reader.read(path, owner)
    if (!file) continue
    try {
      const { fields, body } = await file.split()
      const scope = await scopeOf(fields, kind.otherwise)
      if (scope === 'never') continue
      const files = await withImports(reader, { ...file, text: body, owner, isExtra: true }, path)
      if (scope === 'always') found.files.push(...files)
      else found.rules.push({ ...scope, base, files })
    } catch (error) {
      reader.failed(file.path, error)
    }
  }
  return found
}

/** Relative paths at any depth. Links to folders are followed, since that is how people share rules. */
function namesUnder(reader: Reader, root: string, owner: Owner): string[] {
  if (!reader.isRemote(root) && !existsSync(root)) return []
  const seen = new Set<string>()
  // Entries are added while it is being walked.
  const names = ['']
  for (const name of names) {
    const path = join(root, name)
    try {
      if (!reader.isRemote(path) && !statSync(path, { throwIfNoEntry: false })?.isDirectory()) continue
      const real = reader.permit(path, owner)
      if (seen.has(real)) continue
      seen.add(real)
      const entries = readdirSync(real)
      if (names.length + entries.length > MAX_RULE_ENTRIES)
        throw new Error(`a folder of rules may hold ${MAX_RULE_ENTRIES} entries in all.`)
      names.push(...entries.map((entry) => join(name, entry)))
    } catch (error) {
      reader.failed(path, error)
    }
  }
  return names
}
