import { randomUUID } from 'node:crypto'
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { RUNNER_ARGUMENT } from '../entry.ts'
import { launchOutsideJob, launchRole, mayLeaveJob, NoNode, type Role } from '../launch.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { RunnerLaunch } from '../wire.ts'

/** Such a runner has no pipe to print to, so it removes a file once the runtime has accepted it. */
async function leavesJob(role: Role): Promise<boolean> {
  const waiting = join(role.cwd, `runner-${randomUUID()}`)
  writeFileSync(waiting, '')
  try {
    return await launchOutsideJob({ ...role, args: [...role.args, waiting] }, () => !existsSync(waiting))
  } finally {
    rmSync(waiting, { force: true })
  }
}

/** Starts a runner with this process's rights, and waits until the runtime has accepted it. Never rejects. */
export async function launchRunner(entry: string, dataDir: string): Promise<RunnerLaunch> {
  try {
    const role = { entry, args: [RUNNER_ARGUMENT, dataDir], cwd: dataDir }
    if (mayLeaveJob() && (await leavesJob(role).catch(() => false))) return {}
    const { said, failure } = await launchRole(role)
    return said === undefined && failure !== undefined ? { failure } : {}
  } catch (error) {
    return { failure: messageOf(error), hasNoNode: error instanceof NoNode }
  }
}
