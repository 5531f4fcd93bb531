// Makes a fresh checkout ready to work in. This runs outside any sandbox, on a repository that is not trusted and a
// source that a child may have written, so it only copies and edits files: it runs no program of theirs.

import { join } from 'node:path'
import type { Context } from '../contract/settings.ts'
import { fieldsOf, gitIn } from '../git/git.ts'
import { worktreeAround } from '../git/layout.ts'
import { entryAt, realPathIfAny } from './files.ts'
import { noteGaps } from './gaps.ts'
import { hiddenFrom } from './hidden.ts'
import { provideIncluded } from './included.ts'
import { attempt, type Job } from './job.ts'
import { moved } from './moves.ts'
import { provideNodeModules } from './node.ts'
import { providePython } from './python.ts'
import { readRecord, writeRecord } from './record.ts'
import { providePlugAndPlay } from './yarn.ts'

export interface ProvideRequest {
  /** A worktree that has just been checked out. */
  path: string
  /** The top of the checkout to take untracked things from: the user's, or another worktree. */
  source: string
  context: Context
  signal: AbortSignal
}

export interface Provided {
  /** The files and folders that were put there, relative to `path` and with `/`. They belong in no commit. */
  provided: string[]
  /** What could not be provided, each with its fix. */
  notes: string[]
}

/** Rejects only if `signal` aborts. */
export async function provide(request: ProvideRequest): Promise<Provided> {
  const result: Provided = { provided: [], notes: [] }
  const fix = 'Install or copy what is needed there.'
  await attempt({ ...request, ...result }, { what: 'dependencies', fix }, async () => {
    const job = await prepare(request, result)
    await provideNodeModules(job)
    await providePlugAndPlay(job)
    await attempt(job, { what: 'a Python environment', fix }, () => providePython(job))
    const named = 'the files that .worktreeinclude or worktree.copy name'
    await attempt(job, { what: named, fix }, () => provideIncluded(job))
    await writeRecord(job.path, job.record)
    await noteGaps(job)
  })
  return result
}

async function prepare(request: ProvideRequest, result: Provided): Promise<Job> {
  const { context, signal } = request
  signal.throwIfAborted()
  const real = (folder: string): string => realPathIfAny(folder) ?? folder
  const [path, source] = [real(request.path), real(request.source)]
  const [git, own] = await Promise.all([gitIn(source, context.env), gitIn(path, context.env)])
  const [others, staged, hidden] = await Promise.all([
    git(['ls-files', '-z', '--others', '--directory']),
    own(['ls-files', '-z', '--stage']),
    hiddenFrom({ path, source, context }),
  ])
  const entries = fieldsOf(staged).map((line) => ({ line, name: line.slice(line.indexOf('\t') + 1) }))
  // Git does not look into submodules, and one may be a package of a workspace.
  const inSubmodules = entries
    .filter(({ line }) => line.startsWith('160000 '))
    .map(({ name }) => `${name}/node_modules`)
    .filter((name) => entryAt(join(source, name)))
  const inherited = worktreeAround(source, real(context.dataDir)) === source ? readRecord(source) : undefined
  const move = { from: source, to: path }
  // The parent's variables and links still name the folders that the source was made from.
  const earlier = inherited?.moves.map(({ from, to }) => ({ from, to: moved([move], to) ?? path })) ?? []
  return {
    ...result,
    path,
    source,
    context,
    signal,
    hidden,
    git,
    untracked: [...fieldsOf(others).map((name) => name.replace(/\/$/, '')), ...inSubmodules],
    tracked: entries.map(({ name }) => name),
    inherited,
    links: [],
    record: { moves: [move, ...earlier], environments: [], pythonPath: [], included: [] },
  }
}
