// Starts the bin as a process that outlives this one.
import { type ChildProcessByStdio, spawn } from 'node:child_process'
import { existsSync } from 'node:fs'
import type { Readable } from 'node:stream'
import { setTimeout } from 'node:timers/promises'
import * as z from 'zod'
import { errnoOf, messageOf, Refusal, refusalIn } from '../runtime/contract/errors.ts'
import { rightsVariable } from '../runtime/contract/process-rights.ts'
import { commandLine } from '../runtime/util/command-line.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { type Environment, variable, WINDOWS_VARIABLE } from '../runtime/util/environment.ts'
import { isRunning } from '../runtime/util/is-running.ts'
import { onLines, parseJson } from '../runtime/util/lines.ts'
import { isNamedNode } from '../runtime/util/program-folders.ts'
import { withinAwake } from './awake.ts'
import { LEAVE_JOB, REFUSAL_ON_STDOUT, RUNTIME_ARGUMENT } from './entry.ts'
import { connectToOwner } from './lock.ts'
import { runtimeDirOf } from './no-sockets.ts'
import { nodePrograms } from './node-programs.ts'
import { type Release, release } from './wire.ts'

/**
 * Exits at once, which takes the new process out of the server's process tree: opencode kills that whole tree.
 * Its line proves that the program is Node.
 */
const LAUNCHER = `
const [major, minor] = process.versions.node.split('.').map(Number)
if (major < 20 || (major === 20 && minor < 19)) process.exit(1)
const child = require('node:child_process').spawn(process.execPath, process.argv.slice(1), { detached: true, stdio: 'inherit', windowsHide: true })
require('node:fs').writeSync(1, JSON.stringify({ launched: child.pid || 0 }) + '\\n')
child.unref()`.replaceAll('\n', ';')
const launcherLine = z.object({ launched: z.int() })

/** What Node itself needs, and the way to the lock. Keys and settings come with each connection. */
const PASSED_ON =
  /^(PATH|HOME|TMPDIR|LANG|TZ|NODE_EXTRA_CA_CERTS|NODE_USE_\w+|SSL_CERT_\w+|(HTTPS?|NO)_PROXY|SUBAGENT_NO_SOCKETS)$/i

/** For a program to run one line. One that is not even called node gets less. */
const NODE_MS = 10_000
const OTHER_PROGRAM_MS = 3000
const READY_MS = 30_000
const POLL_MS = 100
const MIN_HEAP_MB = 2048
const MAX_OUTPUT_CHARS = 64 * 1024
/** Of a program that cannot be run, as opposed to a machine that is short of something. */
const UNRUNNABLE = ['ENOENT', 'EACCES', 'EPERM', 'ENOEXEC', 'ENOTDIR']

export interface Role {
  /** The bin's file. */
  entry: string
  args: string[]
  cwd: string
  /** Added to the few variables that are passed on. */
  env?: Record<string, string>
  /** Whether a process that is late with its line may go on. Otherwise it is killed. */
  mayBeLate?(): Promise<boolean>
  /** Hears that another Node than this process's own was used. */
  onNote?: (note: string) => void
  nodeMs?: number
  readyMs?: number
}

/** `said` is its first line of JSON, and `failure` why there is none. With neither, it died in silence or is late. */
export interface Launched {
  pid?: number
  said?: unknown
  failure?: string
}

/** Flags that say how to reach the network. */
const NETWORK_FLAG = /^--(use-(\w+-ca|env-proxy)$|dns-result-order=)/
let areFlagsForeign = false

/** For a process that runs a user's program. `--eval` or `--watch` would run that program again, and `--import` fail. */
export function withholdNodeFlags(): void {
  areFlagsForeign = true
}

/** A debugger's port and a small heap are meant for this server, and not for a process that works for many. */
function isPassedOn(flag: string): boolean {
  if (areFlagsForeign) return NETWORK_FLAG.test(flag)
  const heapMb = /^--max[-_]old[-_]space[-_]size=(\d+)$/.exec(flag)?.[1]
  return !flag.startsWith('--inspect') && !(Number(heapMb) < MIN_HEAP_MB)
}

/** Node does not start with a flag that only an application knows. */
function flagsFor(program: string): string[] {
  return program === process.execPath || isNamedNode(process.execPath) ? process.execArgv.filter(isPassedOn) : []
}

function passedOn(): Environment {
  const passed = Object.entries(process.env).filter(([name]) => PASSED_ON.test(name) || WINDOWS_VARIABLE.test(name))
  return { ...Object.fromEntries(passed), ...rightsVariable() }
}

function ownProgramIsNoNode(): string {
  const { execPath } = process
  return `This server's own program, ${execPath}, ${existsSync(execPath) ? 'did not run a script as Node does' : 'is gone'}`
}

export class NoNode extends Refusal {
  readonly why: string

  constructor() {
    const why = `${ownProgramIsNoNode()}, and the PATH has no Node 20.19 or later`
    super('UNAVAILABLE', `${why}. Put one on the host's PATH, and restart the host.`)
    this.why = why
  }
}

/** The launcher and the role each lead a process group. */
function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(process.platform === 'win32' ? pid : -pid, 'SIGKILL')
  } catch {
    // It has ended by itself.
  }
}

function follow(launcher: ChildProcessByStdio<null, Readable, Readable>): {
  pid: Promise<number | undefined>
  outcome: Promise<Launched>
} {
  const [pid, outcome] = [deferred<number | undefined>(), deferred<Launched>()]
  let stderr = ''
  onLines(launcher.stdout, {
    maxChars: () => MAX_OUTPUT_CHARS,
    line(text) {
      const said = parseJson(text)
      const launched = launcherLine.safeParse(said).data?.launched
      if (launched !== undefined) pid.resolve(launched)
      else if (said !== undefined) outcome.resolve({ said })
    },
    tooLong() {},
  })
  launcher.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-MAX_OUTPUT_CHARS)))
  launcher.on('close', () => {
    pid.resolve(undefined)
    outcome.resolve({ failure: stderr.trim() || undefined })
  })
  return { pid: pid.promise, outcome: outcome.promise }
}

/** Undefined if `program` is not Node. */
async function launchWith(program: string, role: Role): Promise<Launched | undefined> {
  const { entry, args, cwd, readyMs = READY_MS, nodeMs = isNamedNode(program) ? NODE_MS : OTHER_PROGRAM_MS } = role
  const launcher = spawn(program, ['-e', LAUNCHER, '--', ...flagsFor(program), entry, ...args], {
    cwd,
    env: { ...passedOn(), ...role.env },
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
  })
  await new Promise((resolve, reject) => launcher.on('spawn', resolve).on('error', reject))
  try {
    const followed = follow(launcher)
    const pid = await withinAwake(nodeMs, followed.pid)
    if (pid === undefined) {
      const wasKilled = launcher.signalCode === 'SIGKILL' && isNamedNode(program)
      // Windows soon gives the pid of one that has exited to another program.
      if (process.platform === 'win32') launcher.kill()
      else killGroup(launcher.pid)
      return wasKilled ? {} : undefined
    }
    const outcome = await withinAwake(readyMs, followed.outcome)
    if (outcome || (await role.mayBeLate?.())) return { pid, ...outcome }
    killGroup(pid)
    return { failure: `Process ${pid} was not ready after ${readyMs / 1000} s, and was ended.` }
  } finally {
    launcher.stdout.destroy()
    launcher.stderr.destroy()
  }
}

/** Runs the bin in any role, until its first line. Rejects if that line is a refusal, and with `NoNode`. */
export async function launchRole(role: Role): Promise<Launched> {
  for (const program of nodePrograms()) {
    const launched = await launchWith(program, role).catch((error): Launched | undefined =>
      UNRUNNABLE.includes(errnoOf(error) ?? '') && existsSync(role.cwd) ? undefined : { failure: messageOf(error) },
    )
    if (!launched) continue
    const refusal = refusalIn(launched.said)
    if (refusal) throw refusal
    if (program !== process.execPath && launched.pid) {
      const why = isNamedNode(process.execPath) ? ownProgramIsNoNode() : `This server runs in ${process.execPath}`
      role.onNote?.(`${why}, so agents run on the installed Node, ${program}.`)
    }
    return launched
  }
  throw new NoNode()
}

/** Set once WMI has failed, which may take it 20 s each time. */
let cannotLeaveJob = false

export function mayLeaveJob(): boolean {
  return process.platform === 'win32' && variable(process.env, LEAVE_JOB) === '1' && !cannotLeaveJob
}

/** Whether the role now runs. If not, the usual launch follows, which can tell why it does not start. */
export async function launchOutsideJob(
  { entry, args, cwd, onNote }: Role,
  isReady: () => boolean | Promise<boolean>,
): Promise<boolean> {
  const [node] = nodePrograms()
  if (node === undefined || !isNamedNode(node)) return false
  let pid: number | undefined
  try {
    const { startOutsideJob } = await import('./leave-job.ts')
    pid = await startOutsideJob(commandLine(node, [...flagsFor(node), entry, ...args], passedOn()), cwd)
    for (let looks = READY_MS / POLL_MS; looks > 0; looks--) {
      await setTimeout(POLL_MS)
      if (await isReady()) return true
      if (!isRunning(pid)) throw new Error('it ended as it started')
    }
    killGroup(pid)
    throw new Error(`it was not ready after ${READY_MS / 1000} s`)
  } catch (error) {
    cannotLeaveJob ||= pid === undefined
    onNote?.(
      `The runtime could not be started apart from this host (${messageOf(error)}), so it may end with the host. Its agents then go on under the next server.`,
    )
    return false
  }
}

/**
 * Resolves with the new process's release once it listens or has found the lock taken, and with nothing if it
 * has died or is still recovering. Rejects if it says why it cannot run.
 */
export async function launchRuntime(
  entry: string,
  dataDir: string,
  onNote?: (note: string) => void,
): Promise<Release | undefined> {
  const listens = async (): Promise<boolean> => Boolean((await connectToOwner(await runtimeDirOf(dataDir)))?.destroy())
  const role = { entry, args: [RUNTIME_ARGUMENT, dataDir], cwd: dataDir, onNote }
  if (mayLeaveJob() && (await launchOutsideJob(role, listens))) return undefined
  const { said, failure } = await launchRole({
    ...role,
    args: [...role.args, REFUSAL_ON_STDOUT],
    // If it was killed during a long recovery, the next one would be too.
    mayBeLate: () => listens().catch(() => true),
  })
  if (failure) {
    throw new Refusal(
      'UNAVAILABLE',
      `The shared runtime could not start: ${failure}\nMend that, or set SUBAGENT_RUNTIME=embedded to run it inside this server.`,
    )
  }
  return release.safeParse(said).data
}
