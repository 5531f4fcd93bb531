import type { Context } from '../contract/settings.ts'
import type { Job, JobInput, JobResult, Runner } from '../jobs/jobs.ts'

/** Finds the process in which a connection's jobs run. */
export class Runners {
  constructor(private readonly own: Runner) {}

  of(_context: Context | undefined): Runner {
    return this.own
  }

  /** Runs a job where its input's `context` belongs. */
  run<Name extends Job>(name: Name, input: JobInput<Name>): Promise<JobResult<Name>> {
    return this.of(input.context).run(name, input)
  }
}
