import { preludeOf } from '../guest/prelude.ts'
import type { Limits } from '../limits.ts'
import type { Input, Operations } from './machine.ts'
import { type Tenant, vacate, withThread } from './pool.ts'
import { Overrun } from './thread.ts'

type Ran = Awaited<ReturnType<Operations['run']>>

/** One script's VM, on whichever thread is free. It takes one `run` at a time. */
export class Vm {
  private readonly tenant: Tenant = {}
  private isClosed = false

  constructor(private readonly limits: Limits) {}

  /** Rejects if it is closed meanwhile. */
  run(inputs: Input[], room: number): Promise<Ran> {
    const { tenant, limits } = this
    return withThread(tenant, async (thread) => {
      const from = tenant.thread ? undefined : ((await tenant.parked) ?? preludeOf(limits))
      if (this.isClosed) throw new Error('The script is closed')
      tenant.thread = thread
      tenant.parked = undefined
      try {
        return await thread.ask('run', { from, inputs, room, memoryBytes: limits.memoryBytes }, limits.cpuSeconds)
      } catch (error) {
        if (error instanceof Overrun) return { output: [], broke: { limit: 'cpu' } }
        throw error
      }
    })
  }

  async close(): Promise<void> {
    this.isClosed = true
    await vacate(this.tenant)
  }
}
