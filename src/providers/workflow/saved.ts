// Finds the scripts that are saved for Claude Code's Workflow tool.

import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { messageOf, Refusal, refusalIn } from '../../runtime/contract/errors.ts'
import type { Scope } from '../../runtime/contract/sandbox.ts'
import { brokenLineOf, decode } from '../../runtime/util/decode.ts'
import { isShortage } from '../../runtime/util/errno.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'
import { ellipsize, listed } from '../../runtime/util/text.ts'
import { withFile } from '../in-process/workspace/files.ts'
import { type Policy, policyOf } from '../policy.ts'
import { projectOf, withOriginal } from '../project.ts'
import { hostHomes } from '../skill-folders.ts'
import { MAX_SCRIPT_BYTES } from './limits.ts'
import { checkScript } from './script.ts'

const EXTENSION = /\.[cm]?js$/i
/** A repository's link could lead to a folder of any size. */
const MAX_FILES = 500
const MAX_FOLDERS = 100

interface Saved {
  path: string
  /** Without its extension. */
  fileName: string
  /** The user's own may lead anywhere that is not hidden. */
  isUsers: boolean
}

const folded = (name: string): string => name.trim().normalize().toLowerCase()

/** In order of precedence: the project's, the nearest first, and then the user's. */
function foldersOf(scope: Scope): { folder: string; isUsers: boolean }[] {
  const project = projectOf(scope)
  const own = [...project.folders.toReversed(), scope.context.workspace].flatMap((folder) =>
    withOriginal(project, join(folder, '.claude/workflows')),
  )
  const users = join(hostHomes(scope.context.env).claude, 'workflows')
  return [...new Set([...own, users])].map((folder) => ({ folder, isUsers: folder === users }))
}

/** The real path. Throws if the caller may not read it. */
function permit(policy: Policy, path: string, isUsers: boolean): string {
  const { path: real, why } = policy.read(path)
  const refusal = isUsers ? policy.whyHidden(real) : why
  if (refusal === undefined) return real
  throw new Refusal('UNAUTHORIZED', `It may not be read: ${refusal}`)
}

/** The folder's own files first. Links to folders are not followed below it. */
async function list(policy: Policy, top: string, isUsers: boolean): Promise<Saved[]> {
  const files: Saved[] = []
  const folders = [top]
  for (const folder of folders) {
    const entries = await patiently(() => readdir(folder, { withFileTypes: true })).catch(unlessShortage([]))
    if (entries.length > 0) permit(policy, folder, isUsers)
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const path = join(folder, entry.name)
      if (entry.name.startsWith('.') || entry.name === 'node_modules') continue
      if (entry.isDirectory() && folders.length < MAX_FOLDERS) folders.push(path)
      else if (EXTENSION.test(path)) files.push({ path, fileName: entry.name.replace(EXTENSION, ''), isUsers })
    }
  }
  return files
}

async function sourceOf(real: string): Promise<string> {
  const bytes = await withFile(real, async (file, { size }) => {
    if (size <= MAX_SCRIPT_BYTES) return file.readFile()
    throw new Refusal('LIMIT_EXCEEDED', 'It is over 512 KB. Pass its data in args instead.')
  })
  const line = brokenLineOf(bytes)
  if (line === undefined) return decode(bytes)
  throw new Refusal('INVALID_ARGUMENT', `Line ${line} is not UTF-8 text. Save the file as UTF-8.`)
}

/** Each refusal names the file. */
async function read(policy: Policy, { path, isUsers }: Saved): Promise<{ source: string; name?: string }> {
  try {
    const source = await patiently(() => sourceOf(permit(policy, path, isUsers)))
    return { source, name: (await checkScript(source)).name }
  } catch (error) {
    throw about(path, error)
  }
}

/** A shortage says nothing about the file, so it is thrown on. */
function about(path: string, error: unknown): Refusal {
  if (isShortage(error)) throw error
  const { code = 'INVALID_ARGUMENT', detail = `It cannot be read (${messageOf(error)}). Mend or remove it.` } =
    refusalIn(error) ?? {}
  return new Refusal(code, `${path}: ${detail}`)
}

/** The source of the script with this file name, or else this `meta.name`. Throws a `Refusal`. */
export async function loadSaved(name: string, scope: Scope): Promise<string> {
  const policy = policyOf(scope)
  const folders = foldersOf(scope)
  const names = new Set<string>()
  const problems: string[] = []
  const leaveOut = (error: unknown): undefined => {
    if (!(error instanceof Refusal)) throw error
    problems.push(error.detail)
  }

  for (const { folder, isUsers } of folders) {
    const files = (await list(policy, folder, isUsers).catch((error) => leaveOut(about(folder, error)))) ?? []
    const wanted = name.replace(EXTENSION, '')
    const named =
      files.find(({ fileName }) => fileName === wanted) ??
      files.find(({ fileName }) => folded(fileName) === folded(wanted))
    if (named) return (await read(policy, named)).source
    if (files.length > MAX_FILES) problems.push(`Only the first ${MAX_FILES} files of ${folder} were read.`)
    for (const file of files.slice(0, MAX_FILES)) {
      const saved = await read(policy, file).catch(leaveOut)
      if (saved?.name && folded(saved.name) === folded(name)) return saved.source
      names.add(saved?.name || file.fileName)
    }
  }

  const quote = (each: string): string => JSON.stringify(ellipsize(each, 60))
  const cause = /[\\/]/.test(name)
    ? `${quote(name)} is a path, and not the name of a saved workflow.`
    : `No workflow is saved as ${quote(name)}.`
  const there = names.size > 0 ? `Those that are saved: ${listed([...names].map(quote), 20)}.` : 'None is saved.'
  const where = `Save one as NAME.js in ${folders[0]?.folder} or ${folders.at(-1)?.folder}, or pass its text as script.`
  const leftOut = problems.slice(0, 1).map((problem) => `${problems.length} could not be searched: ${problem}`)
  throw new Refusal('INVALID_ARGUMENT', [cause, there, where, ...leftOut].join(' '))
}
