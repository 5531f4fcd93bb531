import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { errnoOf } from '../contract/errors.ts'
import { isShortage } from '../util/errno.ts'
import { room } from '../util/room.ts'
import { type Override, type Setting, safeOverrides, settingsIn, valueOf } from './config.ts'
import { type Filters, filtersOf } from './filters.ts'
import { gitDirectoryOf } from './layout.ts'
import { findGit, NoGit } from './program.ts'
import { readRecord } from './record.ts'

export type Environment = Record<string, string | undefined>

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024
/** A settlement waits for git, which a named pipe in place of a `.gitignore` would block for good. */
const TIMEOUT_MS = 600_000
/** An older git ignores settings that are given this way, without a word. */
const PROBE: Override = ['subagent.probe', 'true']

export interface Git {
  /** Gives bytes, because a file's name need not be UTF-8 and must go back to git as it came. */
  (args: string[], input?: string | Buffer): Promise<Buffer>
  /** The configuration as plain git sees it there. */
  settings: readonly Setting[]
  filters: Filters
  /** The same git with more variables. */
  with(more: Environment): Git
}

/** The output of a command that prints one value. */
export function lineOf(output: Buffer): string {
  return output.toString().replace(/\n$/, '')
}

export function linesOf(output: Buffer): string[] {
  return output.toString().split('\n').slice(0, -1)
}

/** The output of a command that was given `-z`. In `latin1` each name keeps its bytes. */
export function fieldsOf(output: Buffer, encoding: 'utf8' | 'latin1' = 'utf8'): string[] {
  return output.toString(encoding).split('\0').slice(0, -1)
}

/** The input of a command that was given `-z`. */
export function inputOf(fields: readonly string[], encoding: 'utf8' | 'latin1' = 'utf8'): Buffer {
  return Buffer.from(fields.map((field) => `${field}\0`).join(''), encoding)
}

interface RunOptions {
  path: string
  cwd: string
  env: Environment
  signal?: AbortSignal
}

/** Queues for room. Only a git that never started is tried again. */
function run(args: string[], options: RunOptions, input?: string | Buffer): Promise<Buffer> {
  return room.briefly(() => execute(args, options, input), { signal: options.signal })
}

function execute(args: string[], { path, ...options }: RunOptions, input?: string | Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = execFile(
      path,
      args,
      { ...options, encoding: 'buffer', maxBuffer: MAX_OUTPUT_BYTES, timeout: TIMEOUT_MS, windowsHide: true },
      (error, stdout, stderr) => {
        if (!error) resolve(stdout)
        else if (errnoOf(error) === 'ENOENT')
          reject(new Error(`${existsSync(options.cwd) ? path : options.cwd} is gone`))
        else if (isShortage(error)) reject(error)
        else reject(new Error(stderr.toString().trim() || error.message.trim()))
      },
    )
    child.stdin?.on('error', () => {}).end(input)
  })
}

function variablesFor(overrides: Override[]): Environment {
  const pairs = overrides.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ])
  return { ...Object.fromEntries(pairs), GIT_CONFIG_COUNT: String(overrides.length) }
}

/**
 * Git that runs no program which the repository names: a repository is not trusted, and this runs outside any
 * sandbox. Callers must still avoid the commands that enter submodules, and pass `--no-ext-diff --no-textconv`.
 * `signal` ends every command of it.
 */
export async function gitIn(
  cwd: string,
  given: Environment,
  place: Environment = {},
  more: Override[] = [],
  signal?: AbortSignal,
): Promise<Git> {
  const { path, folders, env: inherited } = findGit(cwd, given)
  const env: Environment = {
    ...inherited,
    ...place,
    LC_ALL: 'C',
    // Not empty: on Windows a program between here and git may drop such a variable.
    GIT_ALLOW_PROTOCOL: 'none',
    GIT_OPTIONAL_LOCKS: '0',
    GIT_TERMINAL_PROMPT: '0',
  }
  const probing = { ...env, ...variablesFor([PROBE]) }
  const listed = await run(['config', '--list', '--show-scope', '-z'], { path, cwd, env: probing, signal })
  const settings = settingsIn(fieldsOf(listed))
  if (!valueOf(settings, PROBE[0]))
    throw new NoGit('git is older than 2.31, so its hooks cannot be switched off. Update git')
  const filters = filtersOf(settings, folders)
  const bound = (all: Environment): Git =>
    Object.assign((args: string[], input?: string | Buffer) => run(args, { path, cwd, env: all, signal }, input), {
      settings,
      filters,
      with: (added: Environment) => bound({ ...all, ...added }),
    })
  return bound({ ...env, ...variablesFor([...safeOverrides(settings), ...filters.overrides, ...more]) })
}

export function gitInRepository(repository: string, env: Environment): Promise<Git> {
  return gitIn(repository, env, { GIT_DIR: repository })
}

/** Reads no `.git` file, which a child might have pointed elsewhere. */
export function gitInClone(worktree: string, env: Environment, signal?: AbortSignal): Promise<Git> {
  const store = readRecord(worktree)?.lfs
  const place = { GIT_DIR: gitDirectoryOf(worktree), GIT_WORK_TREE: worktree }
  return gitIn(worktree, env, place, store === undefined ? [] : [['lfs.storage', store]], signal)
}
