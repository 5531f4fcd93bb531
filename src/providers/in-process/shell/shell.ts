// The `shell` tool of the model loop.

import { mkdirSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as z from 'zod'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { environmentOf, preludeOf } from '../../command-environment.ts'
import { defineTool, type ToolContext, type Workspace } from '../workspace/define.ts'
import { makeTempFolder, type TempFolder } from './cleanup.ts'
import { OutputBuffer } from './output.ts'
import { findPrograms, type ShellPrograms } from './programs.ts'
import { runCommandLine, shellQuote } from './run.ts'
import type { CommandResult, ShellCommand } from './sandboxed.ts'

export const SHELL = 'shell'

export interface Shell {
  /**
   * The tool, or nothing if it cannot run here. In that case a note tells the parent why, so call this within a turn.
   */
  tools(): Tool[]
  /** Ends any command and removes the temporary folder. */
  close(): Promise<void>
}

interface ShellWorkspace extends Workspace {
  depth: number
  /** In a worktree, git reports the changed files. */
  hasWorktree: boolean
}

const DEFAULT_SECONDS = 120
const MAX_SECONDS = 86_400
const MAX_COMMAND_CHARS = 1024 * 1024
const PROGRESS_MS = 5000

const DESCRIPTION =
  'Run a bash command in your directory, and get its output and any failing exit status. Each call is a new shell ' +
  'with no input. Whatever it started, also in the background, ends with it. Long output keeps its start and its end.'
const SANDBOX_DESCRIPTION =
  ' It is sandboxed: keep temporary files in $TMPDIR, which lasts between calls. Git can read (status, diff, log) ' +
  'but not stage or commit. There is no network but the hosts that the user allowed. Empty folders such as ' +
  'opencode.json and .claude only hold the place of protected names: ignore them.'
const UNTRACKED_CHANGES_NOTE = 'It ran commands, and changed_files leaves out what they changed. Check with git status.'

const CLOSED = new Error('The call was interrupted.')

const input = z.object({
  command: z
    .string()
    .min(1)
    .refine((text) => text.length <= MAX_COMMAND_CHARS && !text.includes('\0'), 'use at most 1 MB and no NUL'),
  timeout_seconds: z.number().positive().max(MAX_SECONDS).optional().describe(`Default ${DEFAULT_SECONDS}`),
})

export function openShell(workspace: ShellWorkspace): Shell {
  const closing = new AbortController()
  const running = new Set<Promise<unknown>>()
  let tempFolder: TempFolder | undefined

  const toolFor = (programs: ShellPrograms): Tool =>
    defineTool({
      name: SHELL,
      description: workspace.sandbox === 'full-access' ? DESCRIPTION : DESCRIPTION + SANDBOX_DESCRIPTION,
      input,
      readOnly: false,
      run(args, call) {
        closing.signal.throwIfAborted()
        // Not the user's TMPDIR, which may lie in the workspace or be too long for a socket's name.
        tempFolder ??= makeTempFolder(realpathSync(process.platform === 'win32' ? tmpdir() : '/tmp'))
        const signal = AbortSignal.any([call.signal, closing.signal])
        const result = execute(args, { workspace, programs, privateFolder: tempFolder.path }, { ...call, signal })
        running.add(result)
        return result.finally(() => running.delete(result))
      },
    }).bind(workspace)

  return {
    tools() {
      const programs = findPrograms(workspace)
      if (!('problem' in programs)) return [toolFor(programs)]
      workspace.record({ type: 'note', text: `It had no shell tool, because ${programs.problem}` })
      return []
    },
    async close() {
      closing.abort(CLOSED)
      await Promise.allSettled(running)
      await tempFolder?.remove()
    },
  }
}

async function execute(
  { command: text, timeout_seconds: seconds = DEFAULT_SECONDS }: z.infer<typeof input>,
  { workspace, programs, privateFolder }: { workspace: ShellWorkspace; programs: ShellPrograms; privateFolder: string },
  call: ToolContext,
): Promise<string> {
  const temporary = join(privateFolder, 'tmp')
  mkdirSync(temporary, { recursive: true, mode: 0o700 })
  const folder = mkdtempSync(join(privateFolder, 'call-'))
  // In a file, since an argument is limited to 128 KB and shown to every user by `ps`.
  const file = join(folder, 'command')
  writeFileSync(file, text)
  const output = new OutputBuffer(call.maxChars)
  const { signal, progress } = call
  const progressMs = Math.min(PROGRESS_MS, (workspace.context.settings.limits.maxSilentSeconds * 1000) / 4)
  const env = environmentOf(workspace, temporary)
  const command: ShellCommand = {
    script: `${preludeOf(workspace, temporary)}; eval "$(<${shellQuote(file)})"`,
    sinceMs: statSync(file).ctimeMs,
    folder,
    temporary,
    programs,
    runOptions: { bash: programs.bash, cwd: workspace.cwd, env, seconds, progressMs, output, signal, progress },
  }
  if (!programs.linux && workspace.sandbox !== 'read-only' && !workspace.hasWorktree)
    workspace.record({ type: 'note', text: UNTRACKED_CHANGES_NOTE })
  const { exitStatus, notes } = await runCommand(command, workspace, call).finally(() =>
    rmSync(folder, { recursive: true, force: true }),
  )
  signal.throwIfAborted()

  const status =
    exitStatus === 'timeout'
      ? `Stopped after ${seconds} seconds. If it needs longer, raise timeout_seconds.`
      : `Exit status ${exitStatus}.`
  const footer = [...(exitStatus === 0 ? [] : [status]), ...notes].map((line) => `\n[${line}]`).join('')
  const shown = ellipsize(footer, Math.floor(call.maxChars * 0.8))
  const result = (output.text(call.maxChars - shown.length) || '[No output.]') + shown
  if (exitStatus !== 0) throw new Error(result)
  return result
}

async function runCommand(command: ShellCommand, workspace: ShellWorkspace, call: ToolContext): Promise<CommandResult> {
  if (workspace.sandbox !== 'full-access')
    return (await import('./sandboxed.ts')).runSandboxed(command, workspace, call)
  return {
    exitStatus: await runCommandLine(
      `${shellQuote(command.programs.bash)} -c ${shellQuote(command.script)}`,
      command.runOptions,
    ),
    notes: [],
  }
}
