// The state of a checkout, as a child is told it when it starts.

import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type Environment, fieldsOf, gitIn, gitInClone, linesOf } from '../../runtime/git/git.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Project } from '../project.ts'
import { sharedWork } from './shared-work.ts'

/** A child that starts without it can still run git itself. */
const TIMEOUT_MS = 3000
const MAX_CHANGES = 20
const COMMITS = 5
const LINE_CHARS = 120

/** Every text in it is the repository's, and so not trusted. */
export const gitState = z.union([
  z.object({
    /** As `git status` gives it, with the branch that it tracks. */
    branch: z.string(),
    changeCount: z.int(),
    /** The first few, in the short form of `git status`. */
    changes: z.array(z.string()),
    commits: z.array(z.string()),
  }),
  z.object({ problem: z.string() }),
])
export type GitState = z.infer<typeof gitState>

const shared = sharedWork<GitState>()

/** Nothing outside a repository. Never rejects. */
export async function readGitState(project: Project, context: Context): Promise<GitState | undefined> {
  const { checkout, origin } = project
  if (checkout === undefined) return undefined
  return shared(context, checkout, () => {
    const signal = AbortSignal.timeout(TIMEOUT_MS)
    return ask(checkout, origin !== undefined, context.env, signal).catch((error: unknown) => ({
      problem: signal.aborted ? `git took over ${TIMEOUT_MS / 1000} s` : short(messageOf(error)),
    }))
  })
}

async function ask(checkout: string, isClone: boolean, env: Environment, signal: AbortSignal): Promise<GitState> {
  // The repository's configuration could name any folder as its files.
  const place = { GIT_WORK_TREE: checkout }
  const git = await (isClone ? gitInClone(checkout, env, signal) : gitIn(checkout, env, place, [], signal))
  const [status, log] = await Promise.all([
    git(['status', '--porcelain', '-z', '--branch', '--no-renames', '-unormal', '--ignore-submodules=all']),
    // Checking a signature would run a program that the repository names. A new repository has no HEAD.
    git([
      'log',
      '--no-show-signature',
      '--no-color',
      '--ignore-missing',
      `-${COMMITS}`,
      '--format=%h %s',
      'HEAD',
      '--',
    ]),
  ])
  const [branch = '', ...changes] = fieldsOf(status)
  return {
    branch: short(branch.slice('## '.length)),
    changeCount: changes.length,
    changes: changes.slice(0, MAX_CHANGES).map((line) => line.slice(0, 3) + short(line.slice(3))),
    commits: linesOf(log).slice(0, COMMITS).map(short),
  }
}

function short(text: string): string {
  return ellipsize(oneLine(text), LINE_CHARS)
}
