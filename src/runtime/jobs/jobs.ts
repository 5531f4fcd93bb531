// The jobs: all that must be done with a host's own rights, or that runs its plugins. One may run in another process,
// so its input and its result hold only plain data, signals and functions of those. It may call a function of its
// input and use the result at once, but every function that it returns is async.

import type { Worktree } from '../contract/events.ts'
import type { Access, Scope } from '../contract/sandbox.ts'
import type { Context } from '../contract/settings.ts'
import { removeWorktree } from '../git/worktree.ts'
import { hasUnmergedWork, removalBlocker } from '../git/worktree-removal.ts'
import { patiently } from '../util/shortage.ts'
import { check } from './check.ts'
import { definitions } from './definitions.ts'
import { landingFingerprint, whyNotResume } from './fingerprint.ts'
import { planLanding } from './land-plan.ts'
import { advanceLanding, recoverLanding } from './landing.ts'
import { readDiff } from './read-diff.ts'
import { takeSeat } from './seat.ts'
import { planSend } from './send-plan.ts'
import { planStart } from './start-plan.ts'
import type { Toolkit } from './toolkit.ts'
import { traits } from './traits.ts'
import { planWorkflow } from './workflow-plan.ts'
import { commitWork, enterWorktree } from './worktree.ts'

interface OfWorktree {
  context: Context
  worktree: Worktree
}

const jobs = {
  definitions,
  planStart,
  planSend,
  planWorkflow,
  planLanding,
  landingFingerprint,
  whyNotResume,
  traits,
  takeSeat,
  enterWorktree,
  check,
  commitWork,
  advanceLanding,
  recoverLanding,
  readDiff,
  whyNoCommands: ({ sandboxes }: Toolkit, scope: Scope) => sandboxes.whyNoCommands(scope),
  grantable: ({ sandboxes }: Toolkit, { access, ...scope }: Scope & { access: Access }) =>
    sandboxes.grantable(scope, access),
  removalBlocker: (_: Toolkit, { worktree, context }: OfWorktree) => removalBlocker(worktree, context.env),
  hasUnmergedWork: (_: Toolkit, { worktree, written, context }: OfWorktree & { written: Iterable<string> }) =>
    hasUnmergedWork(worktree, written, context.env),
  removeWorktree: (_: Toolkit, { worktree, context }: OfWorktree) => removeWorktree(worktree, context.env),
}

export type Job = keyof typeof jobs
export type JobInput<Name extends Job> = Parameters<(typeof jobs)[Name]>[1]
export type JobResult<Name extends Job> = Awaited<ReturnType<(typeof jobs)[Name]>>

/** A process that runs jobs: the runtime's own, or one with other rights. */
export interface Runner {
  run<Name extends Job>(name: Name, input: JobInput<Name>): Promise<JobResult<Name>>
}

/** A job that throws for want of a descriptor has left nothing behind, and is run again. */
export function runnerOf(toolkit: Toolkit): Runner {
  return {
    run: (name, input) =>
      patiently(() => jobs[name](toolkit, input as never) as never, {
        signal: 'signal' in input ? input.signal : undefined,
      }),
  }
}
