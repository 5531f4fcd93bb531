import { RUNNER_ARGUMENT } from '../entry.ts'
import { launchRole, NoNode } from '../launch.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { RunnerLaunch } from '../wire.ts'

/** Starts a runner with this process's rights, and waits until the runtime has accepted it. Never rejects. */
export async function launchRunner(entry: string, dataDir: string): Promise<RunnerLaunch> {
  try {
    const { said, failure } = await launchRole({ entry, args: [RUNNER_ARGUMENT, dataDir], cwd: dataDir })
    return said === undefined && failure !== undefined ? { failure } : {}
  } catch (error) {
    return { failure: messageOf(error), hasNoNode: error instanceof NoNode }
  }
}
