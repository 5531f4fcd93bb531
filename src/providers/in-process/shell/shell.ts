// The `shell` tool of the model loop.

import { statSync } from 'node:fs'
import * as z from 'zod'
import type { Entry } from '../../../runtime/contract/events.ts'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { untilAborted, withTimeout } from '../../../runtime/util/in-time.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { brokenNote } from '../../broken-tool.ts'
import { argumentText, defineTool, type ToolContext, ToolFailure, type Workspace } from '../workspace/define.ts'
import { Mistake } from '../workspace/mistake.ts'
import { describeAbsence, describeShell } from './description.ts'
import { Job } from './job.ts'
import { OutputBuffer } from './output.ts'
import { findPrograms, type ShellPrograms } from './programs.ts'
import { type Command, CommandRunner } from './runner.ts'

export const SHELL = 'shell'

interface ShellWorkspace extends Workspace {
  depth: number
  /** In a worktree, git reports the changed files. */
  hasWorktree: boolean
}

const DEFAULT_SECONDS = 120
const MAX_SECONDS = 86_400
const MAX_COMMAND_CHARS = 1024 * 1024
const MAX_RUNNING_JOBS = 8
/** How long a new job is waited for, so that one which fails at once says so in the same result. */
const JOB_START_SECONDS = 1

const UNTRACKED_CHANGES_NOTE = 'It ran commands, and changed_files leaves out what they changed. Check with git status.'
const BEGAN_ANEW = 'Your shell began anew before this call: earlier jobs have ended, and $TMPDIR was emptied.'
/** In the arguments of a call that may have left something which ends with its shell. */
const LEAVES_STATE = /TMPDIR|mktemp|"background"\s*:\s*"?true/
const INTERRUPTED = 'The call was interrupted.'

const input = z
  .object({
    command: z
      .string()
      .min(1)
      .refine((text) => text.length <= MAX_COMMAND_CHARS && !text.includes('\0'), 'use at most 1 MB and no NUL')
      .optional(),
    cwd: argumentText.optional().describe('Default: your directory'),
    timeout_seconds: z
      .number()
      .positive()
      .max(MAX_SECONDS)
      .optional()
      .describe(`Default ${DEFAULT_SECONDS}, or none with background. With job: how long to wait for its end`),
    background: z.boolean().optional(),
    job: z.int().optional().describe('Instead of command: get the new output of this job'),
    stop: z.boolean().optional().describe('With job: end it'),
  })
  .refine(({ command, job }) => (command === undefined) !== (job === undefined), 'give either command or job')
  .refine(({ job, stop }) => job !== undefined || !stop, 'stop needs job')
  .refine(({ job, cwd, background }) => job === undefined || !(cwd || background), 'cwd and background need command')
  .refine(({ stop, timeout_seconds }) => !stop || !timeout_seconds, 'stop takes no timeout_seconds')

type Asked = Pick<Command, 'text' | 'cwd' | 'seconds'>
type Input = z.infer<typeof input>

export class Shell {
  /** For the model's instructions, if `tools` last gave none. */
  absence?: string
  private runner?: CommandRunner
  private isClosed = false
  /** A job's number is its place here, from 1. */
  private readonly jobs: Job[] = []
  /** The jobs whose end the model has been told of. */
  private readonly knownEnded = new Set<Job>()
  /** Whether the model counts on what an earlier shell had. Undefined until that has been looked into. */
  private owesNews?: boolean

  constructor(private readonly workspace: ShellWorkspace) {}

  /**
   * The tool, or nothing if it cannot run here. In that case a note tells the parent why, so call this within a turn.
   */
  tools(what = 'shell tool'): Tool[] {
    const { workspace } = this
    const programs = findPrograms(workspace)
    this.absence = 'problem' in programs ? describeAbsence(programs.problem) : undefined
    if ('problem' in programs) {
      workspace.record({ type: 'note', text: `It had no ${what}, because ${programs.problem}` })
      return []
    }
    const run = (args: Input, call: ToolContext): Promise<string> => this.call(args, programs, call)
    return [
      defineTool({
        name: SHELL,
        description: describeShell(workspace, programs),
        input,
        readOnly: false,
        runsCommands: true,
        run,
      }).bind(workspace),
    ]
  }

  /** If the history that it begins with used jobs or `$TMPDIR`, as before a restart, its first result says they are gone. */
  follows(history: readonly Entry[]): void {
    this.owesNews ??= history
      .flatMap((entry) => (entry.type === 'assistant' ? entry.parts : []))
      .some((part) => part.type === 'tool-call' && part.name === SHELL && LEAVES_STATE.test(part.input))
  }

  get hasJobs(): boolean {
    return this.jobs.some((job) => !job.outcome)
  }

  /** Records what its jobs have done so far. Call it before a turn ends, since only a turn can record. */
  async review(): Promise<void> {
    await Promise.all(this.jobs.map((job) => job.review()))
  }

  /** Ends every command and job, and removes the temporary folder. */
  async close(): Promise<void> {
    this.isClosed = true
    await this.runner?.close()
  }

  private async call(args: Input, programs: ShellPrograms, call: ToolContext): Promise<string> {
    const { workspace } = this
    if (this.isClosed) throw new Mistake(INTERRUPTED)
    const { command: text, timeout_seconds: seconds } = args
    if (text === undefined) return await this.readJob(args, call)
    const command = { text, seconds, cwd: args.cwd === undefined ? undefined : folderAt(args.cwd, call) }
    if (!programs.linux && workspace.sandbox !== 'read-only' && !workspace.hasWorktree)
      workspace.record({ type: 'note', text: UNTRACKED_CHANGES_NOTE })
    const runner = (this.runner ??= new CommandRunner(workspace, programs))
    return await (args.background ? this.startJob(runner, command, call) : this.runToEnd(runner, command, call))
  }

  private async runToEnd(runner: CommandRunner, command: Asked, call: ToolContext): Promise<string> {
    const { seconds = DEFAULT_SECONDS } = command
    const output = new OutputBuffer(call.maxChars, call.print)
    const notes: string[] = []
    const status = await runner.run({ ...command, seconds, output, tell: (note) => notes.push(note) }, call)
    if (status === 'aborted' && output.isEmpty && notes.length === 0) throw new Mistake(INTERRUPTED)
    if (status === 'aborted') notes.unshift(INTERRUPTED)
    else if (status === 'timeout')
      notes.unshift(`Stopped after ${seconds} seconds. If it needs longer, raise timeout_seconds or use background.`)
    else if (status !== 0) notes.unshift(`Exit status ${status}.`)
    return this.result(output, notes, status !== 0, call)
  }

  private async startJob(runner: CommandRunner, command: Asked, call: ToolContext): Promise<string> {
    const running = this.jobs.flatMap((job, index) => (job.outcome ? [] : [index + 1]))
    if (running.length >= MAX_RUNNING_JOBS)
      throw new Mistake(`At most ${MAX_RUNNING_JOBS} jobs can run at once. Stop one of ${running.join(', ')} first.`)
    const kind = running.length > 0 || this.workspace.depth > 1 ? 'awaited' : 'lasting'
    const job = new Job(runner, { ...command, kind }, call)
    void job.ended
      .then(() => job.outcome?.broken && this.workspace.record(brokenNote(SHELL, job.outcome.broken)))
      .catch(() => {})
    return this.readJob({ job: this.jobs.push(job), timeout_seconds: JOB_START_SECONDS }, call)
  }

  private async readJob({ job: number = 0, stop, timeout_seconds = 0 }: Input, call: ToolContext): Promise<string> {
    const job = this.jobs[number - 1]
    if (!job)
      throw new Mistake(
        `There is no job ${number}. Jobs end when you are done or interrupted, or the runtime restarts: start it again.`,
      )
    if (stop) await job.stop()
    // After an interrupt too, the result has the output so far.
    const wait = (event: Promise<void>): Promise<void> => untilAborted(event, call.signal).catch(() => {})
    if (!job.output.isEmpty) call.print?.(`${job.output.tail(call.maxChars)}\n`)
    job.output.print = call.print
    await wait(job.started)
    await withTimeout(timeout_seconds * 1000, wait(job.ended))
    job.output.print = undefined
    await job.review()
    const { outcome } = job
    if (outcome) this.knownEnded.add(job)
    const state = `Job ${number} ${outcome?.text ?? 'is running.'}`
    try {
      return this.result(job.output, [state, ...job.notes.splice(0)], outcome?.failed ?? false, call)
    } finally {
      job.output.clear()
    }
  }

  /** Also names the jobs that have ended unnoticed, since that is often why a command fails. */
  private result(output: OutputBuffer, notes: string[], failed: boolean, { maxChars }: ToolContext): string {
    const lines = this.owesNews ? [...notes, BEGAN_ANEW] : [...notes]
    this.owesNews = false
    for (const [index, job] of this.jobs.entries()) {
      if (!job.outcome || this.knownEnded.has(job)) continue
      this.knownEnded.add(job)
      lines.push(`Job ${index + 1} ${job.outcome.text}`)
    }
    const footer = ellipsize(lines.map((line) => `\n[${line}]`).join(''), Math.floor(maxChars * 0.8))
    const text = (output.text(maxChars - footer.length) || '[No output.]') + footer
    if (failed) throw new ToolFailure(text)
    return text
  }
}

export function openShell(workspace: ShellWorkspace): Shell {
  return new Shell(workspace)
}

function folderAt(asked: string, call: ToolContext): string {
  const path = call.permit('read', asked)
  if (statSync(path).isDirectory()) return path
  throw new Mistake(`${call.show(path)} is not a folder. Give a folder as cwd.`)
}
