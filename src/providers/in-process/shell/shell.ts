import { mkdirSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as z from 'zod'
import type { Tool } from '../../../runtime/contract/provider.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { childEnvironment } from '../../subprocess/environment.ts'
import { type Call, defineTool, type Workspace } from '../workspace/define.ts'
import { type OwnedFolder, ownFolder } from './janitor.ts'
import { Output } from './output.ts'
import { findPrograms, type Programs } from './programs.ts'
import { quoted, run } from './run.ts'
import type { Command, Ran } from './sandboxed.ts'

export const SHELL = 'shell'

export interface Shell {
  /** The tool. None where it cannot run, and then a note tells the parent why: so ask within a turn. */
  tools(): Tool[]
  /** Ends any command and removes the temporary folder. */
  close(): Promise<void>
}

interface Place extends Workspace {
  depth: number
  /** Then git tells what changed. */
  hasWorktree: boolean
}

const DEFAULT_SECONDS = 120
const MAX_SECONDS = 86_400
const MAX_COMMAND_CHARS = 1024 * 1024
const PROGRESS_MS = 5000

/** The user's own proxy, whose address may hold a password, is for our proxy to use. */
const WITHHELD = /_PROXY$/i

const ABOUT =
  'Run a bash command in your directory, and get its output and any failing exit status. Each call is a new shell ' +
  'with no input. Whatever it started, also in the background, ends with it. Long output keeps its start and its end.'
const SANDBOXED =
  ' It is sandboxed: keep temporary files in $TMPDIR, which lasts between calls. Git can read (status, diff, log) ' +
  'but not stage or commit. There is no network but the hosts that the user allowed. Empty folders such as ' +
  'opencode.json and .claude only hold the place of protected names: ignore them.'
const UNTRACKED = 'It ran commands, and changed_files leaves out what they changed. Check with git status.'

const CLOSED = new Error('The call was interrupted.')

const input = z.object({
  command: z
    .string()
    .min(1)
    .refine((text) => text.length <= MAX_COMMAND_CHARS && !text.includes('\0'), 'use at most 1 MB and no NUL'),
  timeout_seconds: z.number().positive().max(MAX_SECONDS).optional().describe(`Default ${DEFAULT_SECONDS}`),
})

export function openShell(place: Place): Shell {
  const closing = new AbortController()
  const running = new Set<Promise<unknown>>()
  let own: OwnedFolder | undefined

  const toolFor = (programs: Programs): Tool =>
    defineTool({
      name: SHELL,
      description: place.sandbox === 'full-access' ? ABOUT : ABOUT + SANDBOXED,
      input,
      readOnly: false,
      run(given, call) {
        closing.signal.throwIfAborted()
        // Not the user's TMPDIR, which may lie in the workspace or be too long for a socket's name.
        own ??= ownFolder(realpathSync(process.platform === 'win32' ? tmpdir() : '/tmp'))
        const signal = AbortSignal.any([call.signal, closing.signal])
        const result = execute(given, { place, programs, own: own.path }, { ...call, signal })
        running.add(result)
        return result.finally(() => running.delete(result))
      },
    }).bind(place)

  return {
    tools() {
      const programs = findPrograms(place)
      if (!('problem' in programs)) return [toolFor(programs)]
      place.record({ type: 'note', text: `It had no shell tool, because ${programs.problem}` })
      return []
    },
    async close() {
      closing.abort(CLOSED)
      await Promise.allSettled(running)
      await own?.remove()
    },
  }
}

async function execute(
  { command: text, timeout_seconds: seconds = DEFAULT_SECONDS }: z.infer<typeof input>,
  { place, programs, own }: { place: Place; programs: Programs; own: string },
  call: Call,
): Promise<string> {
  const temporary = join(own, 'tmp')
  mkdirSync(temporary, { recursive: true, mode: 0o700 })
  const folder = mkdtempSync(join(own, 'call-'))
  // In a file, since an argument is limited to 128 KB and shown to every user by `ps`.
  const file = join(folder, 'command')
  writeFileSync(file, text)
  const output = new Output(call.room)
  const { signal, progress } = call
  const progressMs = Math.min(PROGRESS_MS, (place.context.settings.limits.maxSilentSeconds * 1000) / 4)
  const env = environmentOf(place, temporary)
  const command: Command = {
    script: `eval "$(<${quoted(file)})"`,
    sinceMs: statSync(file).ctimeMs,
    folder,
    temporary,
    programs,
    how: { bash: programs.bash, cwd: place.cwd, env, seconds, progressMs, output, signal, progress },
  }
  if (!programs.linux && place.sandbox !== 'read-only' && !place.hasWorktree)
    place.record({ type: 'note', text: UNTRACKED })
  const { ending, remarks } = await start(command, place, call).finally(() =>
    rmSync(folder, { recursive: true, force: true }),
  )
  signal.throwIfAborted()

  const status =
    ending === 'timeout'
      ? `Stopped after ${seconds} seconds. If it needs longer, raise timeout_seconds.`
      : `Exit status ${ending}.`
  const footer = [...(ending === 0 ? [] : [status]), ...remarks].map((line) => `\n[${line}]`).join('')
  const shown = ellipsize(footer, Math.floor(call.room * 0.8))
  const result = (output.text(call.room - shown.length) || '[No output.]') + shown
  if (ending !== 0) throw new Error(result)
  return result
}

async function start(command: Command, place: Place, call: Call): Promise<Ran> {
  if (place.sandbox !== 'full-access') return (await import('./sandboxed.ts')).runSandboxed(command, place, call)
  return {
    ending: await run(`${quoted(command.programs.bash)} -c ${quoted(command.script)}`, command.how),
    remarks: [],
  }
}

function environmentOf(place: Place, temporary: string): Record<string, string> {
  const scrubbed = childEnvironment(place, {})
  const unattended = { TMPDIR: temporary, TERM: 'dumb', NO_COLOR: '1', GIT_TERMINAL_PROMPT: '0' }
  if (place.sandbox === 'full-access') return { ...place.context.env, ...scrubbed, ...unattended }
  return {
    ...Object.fromEntries(Object.entries(scrubbed).filter(([name]) => !WITHHELD.test(name))),
    ...unattended,
    GIT_OPTIONAL_LOCKS: '0',
    // It would be reported as a refusal that the child never asked for.
    npm_config_update_notifier: 'false',
    // These fail outright when their cache in the home cannot be written.
    npm_config_cache: join(temporary, 'npm'),
    GOCACHE: join(temporary, 'go'),
    UV_CACHE_DIR: join(temporary, 'uv'),
  }
}
