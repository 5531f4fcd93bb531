// Wakes a Codex thread from its own server. Codex runs a hook only once the user has trusted it, so the thread's turns
// are followed in its rollout file.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { delimiter, dirname, parse } from 'node:path'
import { text } from 'node:stream/consumers'
import * as z from 'zod'
import { rolloutsIn } from '../../providers/codex/fork/rollout.ts'
import { findProgram, whyPassedOver, withOwnInterpreter } from '../../providers/subprocess/find.ts'
import { HOST_FILES } from '../../runtime/contract/config-files.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { commandLine } from '../../runtime/util/command-line.ts'
import { programFolders } from '../../runtime/util/program-folders.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Happening } from './history.ts'
import type { Journal } from './journal.ts'
import { Tail } from './tail.ts'
import { awaitWake, type Timing } from './waiter.ts'

/** Setup sets it to `codex` in that host's entry. */
export const WAKE_VARIABLE = 'SUBAGENT_WAKE'

const QUEUE_MS = 60_000
/** Going back in a thread begins a new file. */
const SEARCH_EVERY_MS = 10_000
const turnEvent = z.enum(['task_started', 'task_complete', 'turn_aborted'])
/** Spares the parsing of most lines, which may be long. */
const MAY_MATTER = new RegExp(['session_meta', ...turnEvent.options].join('|'))

const rolloutLine = z.union([
  z.object({ type: z.literal('session_meta'), payload: z.object({ source: z.unknown() }) }),
  z.object({ type: z.literal('event_msg'), payload: z.object({ type: turnEvent }) }),
])

function findCodex(context: Context): string {
  const { command = 'codex' } = context.settings.providers.codex ?? {}
  const search = findProgram(command, context)
  if (search.path) return search.path
  throw new Error(
    `The program "${command}", which wakes Codex, was not found${whyPassedOver(search)}. Set providers.codex.command in ${context.settingsFile} to its full path.`,
  )
}

async function queue(thread: string, message: string, context: Context): Promise<void> {
  const path = findCodex(context)
  const { args = [] } = context.settings.providers.codex ?? {}
  const env = withOwnInterpreter(path, { ...context.env, PATH: programFolders(context.env).join(delimiter) }, context)
  const line = commandLine(path, [...args, 'queue', '--thread', thread, '--message', message], env)
  const child = spawn(line.file, line.args, {
    ...line.options,
    // Outside any repository, whose configuration it would otherwise load.
    cwd: parse(path).root,
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: QUEUE_MS,
  })
  const [[code], said] = await Promise.all([once(child, 'exit'), child.stderr ? text(child.stderr) : ''])
  if (code !== 0) throw new Error(`"codex queue" failed, so Codex was not woken: ${ellipsize(oneLine(said), 300)}`)
}

export class CodexThread {
  /** False also after a failure, until the thread next gives work. */
  isWatching = false
  private rollout?: Tail
  /** `codex exec` quits at the end of its turn. */
  private isHeadless = false
  private searchedAt = 0
  private hasNewWork = false
  private failure?: string

  constructor(
    private readonly id: string,
    private readonly timing?: Partial<Timing>,
  ) {}

  /** Why the last wake failed, once. */
  takeFailure(): string | undefined {
    const { failure } = this
    this.failure = undefined
    return failure
  }

  /** Watches until no work is left. A thread with no rollout is ephemeral, and has no queue either. */
  watch(journal: Journal, context: Context): void {
    if (!this.rollout || this.isHeadless) return
    findCodex(context)
    this.hasNewWork = true
    if (!this.isWatching) void this.keepWaking(journal, context)
  }

  /** Brings the journal up to the turn that is calling. */
  async catchUp(journal: Journal, { env }: Context): Promise<void> {
    this.searchedAt = performance.now()
    const rollouts = await rolloutsIn(dirname(HOST_FILES.codex.main(env)))
    const path = rollouts.findLast(({ threadId }) => threadId === this.id)?.path
    const isFirst = this.rollout === undefined
    if (path !== undefined && path !== this.rollout?.file) this.rollout = new Tail(path)
    const turns = this.turns()
    if (!this.isHeadless) journal.append(...(isFirst ? turns.slice(-1) : turns))
  }

  private async follow(journal: Journal, context: Context): Promise<void> {
    if (performance.now() - this.searchedAt > SEARCH_EVERY_MS) await this.catchUp(journal, context)
    else journal.append(...this.turns())
  }

  private async keepWaking(journal: Journal, context: Context): Promise<void> {
    this.isWatching = true
    try {
      while (this.hasNewWork) {
        this.hasNewWork = false
        const pointer = await awaitWake({
          journal,
          spansTurns: true,
          timing: this.timing,
          follow: () => this.follow(journal, context),
        })
        if (pointer === undefined) continue
        await queue(this.id, pointer, context)
        this.hasNewWork = true
      }
    } catch (error) {
      this.failure = messageOf(error)
    } finally {
      this.isWatching = false
    }
  }

  private turns(): Happening[] {
    const found: Happening[] = []
    this.rollout?.read((json) => {
      const line = MAY_MATTER.test(json) ? rolloutLine.safeParse(parseJson(json)).data : undefined
      if (line?.type === 'session_meta') this.isHeadless = line.payload.source === 'exec'
      else if (line) found.push({ type: line.payload.type === 'task_started' ? 'began' : 'ended' })
    })
    return found
  }
}
