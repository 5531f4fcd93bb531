// Copies the untracked files that `.worktreeinclude` and the setting `worktree.copy` name.

import { createWriteStream } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { messageOf } from '../contract/errors.ts'
import { fieldsOf } from '../git/git.ts'
import { isWithin } from '../util/paths.ts'
import { makeLink } from './copy.ts'
import { entryAt, makeWayTo, openReal, readText, realPathIfAny } from './files.ts'
import { hiddenFrom } from './hidden.ts'
import { isUnder, type Job, quoted } from './job.ts'
import { moved } from './moves.ts'

const INCLUDE_FILE = '.worktreeinclude'

export async function provideIncluded(job: Job): Promise<void> {
  job.record.included = await namedByFile(job)
  await copyFiles(job, [...new Set([...job.record.included, ...(await namedBySetting(job))])])
}

/** The source's untracked files that these lines of a `.gitignore` match. */
async function matching({ git }: Job, lines: string[]): Promise<string[]> {
  // Git does this only for the lines of a file.
  const patterns = lines.map((line) => line.replace(/(?<!\\) +$/, '')).filter((line) => /^[^#]/.test(line))
  if (patterns.length === 0) return []
  return fieldsOf(
    await git(['ls-files', '-z', '--others', '--ignored', ...patterns.map((each) => `--exclude=${each}`)]),
  )
}

function notYetProvided({ provided }: Job, names: string[]): string[] {
  return names.filter((name) => !provided.some((folder) => isUnder(folder, name)))
}

/** As in Claude Code, a file must also be ignored: any other is work that its author has yet to commit. */
async function namedByFile(job: Job): Promise<string[]> {
  const { source, git, inherited, notes } = job
  // A source that is a worktree lacks the user's own ignore rules, and the file too if that is not tracked.
  const passedOn = inherited?.included.filter((name) => entryAt(join(source, name))) ?? []
  const lines = (await readText(job, join(source, INCLUDE_FILE)))?.split(/\r\n?|\n/) ?? []
  const names = notYetProvided(job, await matching(job, lines))
  if (names.length === 0) return passedOn
  const listing = await git(['ls-files', '-z', '--others', '--exclude-standard'])
  const unignored = new Set(fieldsOf(listing))
  for (const name of passedOn) unignored.delete(name)
  const left = names.filter((name) => unignored.has(name))
  if (left.length > 0) {
    notes.push(
      `The worktree lacks ${quoted(...left)}: ${INCLUDE_FILE} copies only what git ignores. Commit or ignore each, or name it in the setting worktree.copy.`,
    )
  }
  return [...new Set([...passedOn, ...names.filter((name) => !unignored.has(name))])]
}

async function namedBySetting(job: Job): Promise<string[]> {
  const { settings, settingsFile } = job.context
  const { copy } = settings.worktree
  const idle: string[] = []
  for (const pattern of copy) {
    if (!pattern.startsWith('!') && (await matching(job, [pattern])).length === 0) idle.push(pattern)
  }
  if (idle.length > 0) {
    job.notes.push(
      `No untracked file in ${job.source} matches ${quoted(...idle)} of worktree.copy. Correct that in ${settingsFile}; an entry is a line of a .gitignore.`,
    )
  }
  return notYetProvided(job, await matching(job, copy))
}

/** Copies these files of the source, except where the worktree has something of that name. */
export async function copyFiles(job: Job, names: string[]): Promise<void> {
  if (names.length === 0) return
  const { source, path, notes, signal } = job
  const reals = names.map((name) => realPathIfAny(join(source, name)))
  const folders = [...names.map((name) => join(source, name)), ...reals].flatMap((file) => (file ? dirname(file) : []))
  const hidden = await hiddenFrom(job, [...new Set(folders)])
  const left = new Map<string, string[]>()
  for (const [index, name] of names.entries()) {
    signal.throwIfAborted()
    if (entryAt(join(path, name)) || isWithin(path, join(source, name))) continue
    const why = await copyOne({ ...job, hidden }, name, reals[index]).catch(
      (error) => `${quoted(messageOf(error))}. Make it with worktree.setup`,
    )
    if (why === undefined) job.provided.push(name)
    else left.set(why, [...(left.get(why) ?? []), name])
  }
  for (const [why, each] of [...left].slice(0, 5)) notes.push(`The worktree lacks ${quoted(...each)}: ${why}.`)
}

/** Returns why not, if it does not. A link to a file becomes a file, so that no write reaches the original. */
async function copyOne(job: Job, name: string, real: string | undefined): Promise<string | undefined> {
  if (real === undefined) return 'a link that leads nowhere is not copied. Mend the link'
  if (job.hidden.covers(real)) {
    return 'what children may not read is not copied, such as a login or a configuration with a key. Keep the key in a variable, or stop naming the file'
  }
  // That is how git lists one.
  if (name.endsWith('/')) return 'a repository of its own is not copied. Make it a submodule'
  if (entryAt(real)?.isDirectory()) {
    const target = moved(job.record.moves, real)
    if (target === undefined || !isWithin(job.path, target)) {
      return 'a link to a folder outside the repository is not copied. Make it with worktree.setup'
    }
    const link = await makeWayTo(job.path, name)
    await makeLink(link, relative(dirname(link), target) || '.', real)
    return undefined
  }
  const file = await openReal(real)
  try {
    const mode = (await file.stat()).mode & 0o777
    const copy = createWriteStream(await makeWayTo(job.path, name), { flags: 'wx', mode })
    await pipeline(file.createReadStream(), copy, { signal: job.signal })
    return undefined
  } finally {
    await file.close()
  }
}
