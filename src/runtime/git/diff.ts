import type { ChangedFile, Diff, Span } from '../contract/events.ts'
import { fieldsOf, type Git, linesOf } from './git.ts'
import { patchesByPath } from './patch.ts'
import { baseOf } from './span.ts'

/** A file past either limit is listed and counted, but its patch is left out. */
const MAX_LINES = 50_000
const MAX_BYTES = 8 * 1024 * 1024
/** So are the largest others, until the rest is about this size. A landing stores the text in the log. */
const MAX_TOTAL_LINES = 200_000

const DIFF = ['diff-tree', '-r', '--no-ext-diff', '--no-textconv', '--no-color']
const STATUS: Record<string, ChangedFile['status']> = { A: 'added', D: 'deleted', R: 'renamed' }
const ABSENT = '000000'

/** One line of git's raw format. */
export interface Change {
  path: string
  status: ChangedFile['status']
  renamedFrom?: string
  modes: [string, string]
  objects: [string, string]
}

export async function changesBetween(git: Git, from: string, to: string, renames = false): Promise<Change[]> {
  const fields = fieldsOf(
    await git([...DIFF, '-z', '--raw', renames ? '-M' : '--no-renames', from, to, '--']),
  ).reverse()
  const changes: Change[] = []
  for (let line = fields.pop(); line !== undefined; line = fields.pop()) {
    const [oldMode = '', newMode = '', oldObject = '', newObject = '', letters = ''] = line.slice(1).split(' ')
    const status = STATUS[letters.charAt(0)] ?? 'modified'
    const renamedFrom = status === 'renamed' ? fields.pop() : undefined
    changes.push({
      path: fields.pop() ?? '',
      status,
      renamedFrom,
      modes: [oldMode, newMode],
      objects: [oldObject, newObject],
    })
  }
  return changes
}

/** In the order of `changesBetween` with renames. */
async function lineCounts(git: Git, from: string, to: string): Promise<ChangedFile['lines'][]> {
  const fields = fieldsOf(await git([...DIFF, '-z', '--numstat', '-M', from, to])).reverse()
  const counts: ChangedFile['lines'][] = []
  for (let line = fields.pop(); line !== undefined; line = fields.pop()) {
    const [added, deleted, ...name] = line.split('\t')
    // A rename's two names follow as fields of their own.
    if (name.join('\t') === '') fields.length -= 2
    counts.push(added === '-' ? undefined : { added: Number(added), deleted: Number(deleted) })
  }
  return counts
}

/** The larger of each file's two versions. */
async function sizesOf(git: Git, changes: Change[]): Promise<number[]> {
  const objects = changes.flatMap((change) => change.objects).map((object) => `${object}\n`)
  const sizes = linesOf(await git(['cat-file', '--batch-check=%(objectsize)'], objects.join(''))).map(
    (line) => Number(line) || 0,
  )
  return changes.map((_, index) => Math.max(...sizes.slice(index * 2, index * 2 + 2)))
}

function tooLarge(files: ChangedFile[], sizes: number[]): ChangedFile[] {
  const lengthOf = ({ lines }: ChangedFile): number => (lines ? lines.added + lines.deleted : 0)
  const huge = new Set(
    files.filter(
      (file, index) => lengthOf(file) > MAX_LINES || (lengthOf(file) > 0 && (sizes[index] ?? 0) > MAX_BYTES),
    ),
  )
  let total = 0
  const shortestFirst = files.filter((file) => !huge.has(file)).sort((a, b) => lengthOf(a) - lengthOf(b))
  return [...huge, ...shortestFirst.filter((file) => (total += lengthOf(file)) > MAX_TOTAL_LINES)]
}

function shown(path: string): string {
  return /[\p{Cc}"]/u.test(path) ? JSON.stringify(path) : path
}

function summaryLine({ path, status, renamedFrom, modes, lines }: ChangedFile, isLeftOut: boolean): string {
  const name = renamedFrom === undefined ? shown(path) : `${shown(renamedFrom)} -> ${shown(path)}`
  const facts = [
    lines ? `+${lines.added} -${lines.deleted}` : 'binary',
    modes && `mode ${modes.join(' -> ')}`,
    isLeftOut && 'too large to show',
  ]
  return `${status} ${name} (${facts.filter(Boolean).join(', ')})\n`
}

/** A list of the files, and then git's patch. `git apply` skips the list. */
export async function diffOf(git: Git, span: Span): Promise<Diff> {
  const from = await baseOf(git, span)
  const [changes, counts] = await Promise.all([
    changesBetween(git, from, span.tip, true),
    lineCounts(git, from, span.tip),
  ])
  if (changes.length === 0) return { text: '', files: [] }
  const files = changes.map(({ path, status, renamedFrom, modes }, index): ChangedFile => {
    const hasNewMode = modes[0] !== modes[1] && !modes.includes(ABSENT)
    const lines = counts[index]
    return {
      path,
      status,
      ...(renamedFrom !== undefined && { renamedFrom }),
      ...(hasNewMode && { modes }),
      ...(lines && { lines }),
    }
  })
  const leftOut = new Set(tooLarge(files, await sizesOf(git, changes)))
  const skipped = [...leftOut].flatMap(({ path, renamedFrom = path }) => [path, renamedFrom])
  const patch = await git([
    ...DIFF,
    '-p',
    '-M',
    from,
    span.tip,
    '--',
    ...[...new Set(skipped)].map((path) => `:(exclude,literal)${path}`),
  ])
  return { text: `${files.map((file) => summaryLine(file, leftOut.has(file))).join('')}\n${patch.toString()}`, files }
}

/** The patch of one of the files that `diffOf` lists, whatever its size. */
export async function patchOf(git: Git, span: Span, { path, renamedFrom = path }: ChangedFile): Promise<string> {
  const names = [path, renamedFrom].map((name) => `:(literal)${name}`)
  const patch = await git([...DIFF, '-p', '-M', await baseOf(git, span), span.tip, '--', ...names])
  // A name also matches a folder that took the file's place.
  return patchesByPath(patch.toString()).get(path) ?? ''
}
