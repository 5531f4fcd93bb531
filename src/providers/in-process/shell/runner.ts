// Runs the commands of one child, in its sandbox if it has one, and owns their temporary folder.

import { mkdirSync, mkdtempSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../../../runtime/contract/errors.ts'
import type { Invocation } from '../../../runtime/contract/sandbox.ts'
import { rm } from '../../../runtime/util/busy-files.ts'
import { despiteFullDisk, untilDiskHasRoom } from '../../../runtime/util/disk-room.ts'
import { isDiskFull } from '../../../runtime/util/errno.ts'
import { isGone } from '../../../runtime/util/folder-identity.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { type Kind, room } from '../../../runtime/util/room.ts'
import { patiently } from '../../../runtime/util/shortage.ts'
import { shellQuote } from '../../../runtime/util/text.ts'
import {
  type CommandEnvironment,
  commandEnvironment,
  environmentOf,
  windowsEnvironment,
} from '../../command-environment.ts'
import type { ToolContext, Workspace } from '../workspace/define.ts'
import { Mistake } from '../workspace/mistake.ts'
import { makeTempFolder, systemTemp, type TempFolder } from './cleanup.ts'
import type { OutputBuffer } from './output.ts'
import type { ShellPrograms } from './programs.ts'
import { type ExitStatus, PRINT_START, redirected, runCommandLine } from './run.ts'
import type { ChildSandbox, ShellCommand } from './sandboxed.ts'

export interface Command extends Pick<ShellCommand, 'tell' | 'onStart'> {
  text: string | Invocation
  /** The real path of the folder to run it in, if that is not the child's. */
  cwd?: string
  /** Absent: no limit. */
  seconds?: number
  /** Added to the environment. */
  env?: Record<string, string>
  output: OutputBuffer
  /** How it queues for room. Default: `command`. */
  kind?: Kind
}

export class CommandRunner {
  private readonly closing = new AbortController()
  private readonly running = new Set<Promise<unknown>>()
  private tempFolder?: TempFolder
  private environment?: { grants: string; caches: string; made: CommandEnvironment }
  private sandbox?: ChildSandbox

  constructor(
    private readonly workspace: Workspace & { depth: number },
    private readonly programs: ShellPrograms,
  ) {}

  /** Resolves when nothing of it runs any more. Rejects if it could not be started. */
  run(command: Command, call: ToolContext): Promise<ExitStatus> {
    const result = this.inTurn(command, { ...call, signal: AbortSignal.any([call.signal, this.closing.signal]) })
    this.running.add(result)
    return result.finally(() => this.running.delete(result))
  }

  /** Ends every command and removes the temporary folder. */
  async close(): Promise<void> {
    this.closing.abort(new Error('The call was interrupted.'))
    await Promise.allSettled(this.running)
    await Promise.all([this.sandbox?.close(), this.tempFolder?.remove()])
  }

  /** Waits for room, and tries again for as long as a shortage or a full disk keeps the command from starting. */
  private async inTurn({ kind = 'command', ...command }: Command, call: ToolContext): Promise<ExitStatus> {
    const { signal } = call
    const disk = { folder: this.workspace.context.dataDir, signal }
    await untilDiskHasRoom(disk)
    const lease = await room.take(kind, { signal })
    let hasRun = false
    const onRunning = (): void => void (hasRun = true)
    const onStart: Command['onStart'] = (audit) => {
      // Its process is started in this same tick. Any later, and its descriptors would count twice meanwhile.
      lease.opened()
      command.onStart?.(audit)
    }
    const attempt = (): Promise<ExitStatus> =>
      this.execute({ ...command, onStart }, call, onRunning).catch((error: unknown) => {
        // Without its errno, so that it is not run again.
        throw hasRun ? new Error(`The command ran, but what it did could not be checked (${messageOf(error)}).`) : error
      })
    try {
      return await despiteFullDisk(disk, () => patiently(attempt, { signal }), { isCause: isDiskFull })
    } catch (error) {
      // The errno is of a file of ours, and the model must not take it for advice on its own paths.
      throw error instanceof Mistake ? error : new Error(messageOf(error), { cause: error })
    } finally {
      lease.release()
    }
  }

  private async execute(
    { text, cwd, seconds, env, output, ...rest }: Command,
    call: ToolContext,
    onRunning: () => void,
  ): Promise<ExitStatus> {
    const { workspace, programs } = this
    const { signal } = call
    signal.throwIfAborted()
    // A sandbox would make it again, as a place to mount on.
    if (isGone(workspace.cwd)) throw new Error(`${workspace.cwd} was moved or deleted, so the command was not run.`)
    const { path } = (this.tempFolder ??= makeTempFolder(systemTemp()))
    const temporary = join(path, 'tmp')
    mkdirSync(temporary, { recursive: true, mode: 0o700 })
    const folder = mkdtempSync(join(path, 'call-'))
    try {
      const running = { seconds, output, signal, onRunning }
      if (programs.windows) {
        const { windowsLine } = await import('./windows/line.ts')
        const line = windowsLine(text, { shell: programs.windows, context: workspace.context, folder })
        const variables = { ...windowsEnvironment(workspace, temporary), ...env }
        rest.onStart?.()
        return await runCommandLine(line, { ...running, cwd: cwd ?? workspace.cwd, env: variables })
      }
      // In a file, since an argument is limited to 128 KB and shown to every user by `ps`.
      const file = join(folder, 'command')
      writeFileSync(file, typeof text === 'string' ? text : asBash(text, folder))
      const enter = cwd === undefined ? '' : `cd ${shellQuote(cwd)} && `
      const { caches, made } = this.environmentIn(path, temporary)
      const script = `${PRINT_START}; ${made.script()}; ${enter}eval "$(<${shellQuote(file)})"`
      const { bash } = programs
      const runOptions = { ...running, cwd: workspace.cwd, env: { ...environmentOf(workspace, temporary), ...env } }
      if (workspace.sandbox === 'full-access') {
        rest.onStart?.()
        return await runCommandLine(redirected(bash, { args: [bash, '-c', script] }), runOptions)
      }
      const { ChildSandbox } = await import('./sandboxed.ts')
      this.sandbox ??= new ChildSandbox(workspace, programs, path)
      const scratch = isWithin(temporary, caches) ? [temporary] : [temporary, caches]
      const command = { ...rest, script, sinceMs: statSync(file).ctimeMs, folder, scratch, runOptions }
      return await this.sandbox.run(command, call)
    } finally {
      // If this fails, it goes with the child's folder.
      await rm(folder, { recursive: true, force: true }).catch(() => {})
    }
  }

  /** A grant changes which caches its package managers need. Those are laid out where no command has put a link yet. */
  private environmentIn(privateFolder: string, temporary: string): NonNullable<CommandRunner['environment']> {
    const grants = JSON.stringify(this.workspace.grants ?? {})
    if (this.environment?.grants === grants) return this.environment
    const caches = this.environment ? mkdtempSync(join(privateFolder, 'caches-')) : join(temporary, 'caches')
    this.environment = { grants, caches, made: commandEnvironment(this.workspace, temporary, caches) }
    return this.environment
  }
}

function asBash({ args, input = new Uint8Array() }: Invocation, folder: string): string {
  const file = join(folder, 'input')
  writeFileSync(file, input)
  return `${args.map(shellQuote).join(' ')} <${shellQuote(file)}`
}
