// A command that goes on in the background, until it ends, is stopped, or its child settles.

import { messageOf } from '../../../runtime/contract/errors.ts'
import { deferred } from '../../../runtime/util/deferred.ts'
import { causeOf } from '../../broken-tool.ts'
import type { ToolContext } from '../workspace/define.ts'
import { Mistake } from '../workspace/mistake.ts'
import type { Audit } from './audit.ts'
import { OutputBuffer } from './output.ts'
import type { ExitStatus } from './run.ts'
import type { Command, CommandRunner } from './runner.ts'

/** How often the child's folders are searched for protected names while a job runs. */
const GUARD_MS = 2000
const MAX_NOTES = 10

export class Job {
  /** What it has printed, and what the model must know besides, since the model last looked. */
  readonly output: OutputBuffer
  readonly notes: string[] = []
  /** Resolves when its sandbox is set up, or it has ended. */
  readonly started: Promise<void>
  /** Never rejects. */
  readonly ended: Promise<void>
  /** How it ended. The text completes "Job 1 …". */
  outcome?: { text: string; failed: boolean; broken?: string }
  private readonly stopping = new AbortController()
  private audit?: Audit
  private stoppedBecause?: string

  constructor(runner: CommandRunner, command: Pick<Command, 'text' | 'cwd' | 'seconds' | 'kind'>, call: ToolContext) {
    const output = (this.output = new OutputBuffer(call.maxChars))
    const started = deferred()
    this.started = started.promise
    let timer: NodeJS.Timeout | undefined
    const guardSoon = (): void => {
      if (!this.outcome) timer = setTimeout(() => void this.guard().then(guardSoon), GUARD_MS)
    }
    const onStart = (audit?: Audit): void => {
      this.audit = audit
      started.resolve()
      if (audit) guardSoon()
    }
    // Only the newest, since a job can run for hours with nobody looking.
    const tell = (note: string): void => {
      if (this.notes.push(note) > MAX_NOTES) this.notes.shift()
    }
    this.ended = runner
      .run({ ...command, output, tell, onStart }, { ...call, signal: this.stopping.signal })
      .then(
        (status) => this.describe(status, command.seconds),
        (error) => {
          const isOurs = !(error instanceof Mistake) && !this.stopping.signal.aborted
          return { text: `failed: ${messageOf(error)}`, failed: true, ...(isOurs && { broken: causeOf(error) }) }
        },
      )
      .then((outcome) => {
        this.outcome = outcome
        clearTimeout(timer)
        started.resolve()
      })
  }

  stop(because?: string): Promise<void> {
    if (!this.stopping.signal.aborted) this.stoppedBecause = because
    this.stopping.abort(new Error('it was stopped before it had started.'))
    return this.ended
  }

  /** Reports what it has changed and been refused so far. */
  async review(): Promise<void> {
    await this.guard()
    await this.audit?.report()
  }

  /** Its mounts date from its start, so it must end once they no longer cover all that is protected. */
  private async guard(): Promise<void> {
    try {
      const path = await this.audit?.guard()
      if (path) await this.stop(`someone has made or replaced ${path}, which only a new sandbox can protect`)
    } catch (error) {
      await this.stop(`it could not be watched (${messageOf(error)})`)
    }
  }

  private describe(status: ExitStatus, seconds?: number): NonNullable<Job['outcome']> {
    if (status === 'timeout') return { text: `was stopped after its ${seconds} seconds.`, failed: true }
    if (status !== 'aborted') return { text: `has ended with exit status ${status}.`, failed: status !== 0 }
    if (this.stoppedBecause === undefined) return { text: 'was stopped.', failed: false }
    return { text: `was stopped, because ${this.stoppedBecause}. Start it again.`, failed: true }
  }
}
