// One run of a workflow: it logs the script's calls, makes those that have no result yet, and gives the script one
// result at a time. After a crash the script starts again, and is given the logged results in the logged order.
// A snapshot of its memory would be tied to one build of QuickJS, and could not follow an edit.

import { setMaxListeners } from 'node:events'
import PQueue from 'p-queue'
import { asRefusal } from '../contract/errors.ts'
import type { Event, EventOf } from '../contract/events.ts'
import type { Settlement } from '../contract/notice.ts'
import type { Outcome } from '../contract/provider.ts'
import { RunnerLost } from '../contract/runner.ts'
import { describeLimit } from '../contract/settings.ts'
import type { Advance, CallResult, ReadCall, RunningScript, ScriptCall, StepCall } from '../contract/workflow.ts'
import { CallKeys } from '../session/call-keys.ts'
import { type KnownResult, knownResultsOf } from '../session/call-results.ts'
import { causeOf, type Run } from '../session/run.ts'
import { deferred } from '../util/deferred.ts'
import { paced } from '../util/paced.ts'
import { largest } from '../util/text.ts'
import { type RunTurn, Steps, type WorkflowSite } from './workflow-steps.ts'

/** A loop that starts no agent must end too. */
const CALLS_PER_AGENT = 10
const FEWEST_CALLS = 100
const READS_AT_ONCE = 4

interface Asked extends ScriptCall {
  key: string
}

interface Answer {
  asked: Asked
  result: CallResult
}

function isRead(call: StepCall | ReadCall): call is ReadCall {
  return call.kind === 'glob' || call.kind === 'load'
}

/** The settlement is in the log already. This lets a reader tell from one event how the step went. */
function endOfStep(settlement: Settlement): Pick<EventOf<'call-ended'>, 'agentId' | 'label' | 'failure'> {
  return { agentId: settlement.agent_id, label: settlement.label, failure: causeOf(settlement) }
}

class Driving {
  private readonly over = new AbortController()
  private readonly signal: AbortSignal
  private readonly steps: Steps
  private readonly known: Map<string, KnownResult>
  private readonly keys = new CallKeys()
  /** By the number of the call. */
  private readonly keyOf: string[] = []
  /** Agents that only queue for a slot would each hold a log and perhaps a worktree, so calls wait here instead. */
  private readonly queue: PQueue
  private readonly reads = new PQueue({ concurrency: READS_AT_ONCE })
  /** Those that the log has. The next is last. */
  private readonly logged: (Answer & KnownResult)[] = []
  private readonly fresh: Answer[] = []
  private readonly count = { advances: 0, lines: 0, agents: 0, calls: 0, underWay: 0, unanswered: 0 }
  private woken = deferred()
  /** Why some call is not made. The others go on, so that all which was paid for can be reused. */
  private limit?: string
  private lost?: RunnerLost

  constructor(
    private readonly site: WorkflowSite,
    private readonly run: Run,
    turn: RunTurn,
    private readonly script: RunningScript,
  ) {
    const { maxConcurrent, maxExternal } = site.context.settings.limits
    this.signal = AbortSignal.any([turn.signal, this.over.signal])
    this.signal.addEventListener('abort', () => this.woken.resolve())
    setMaxListeners(Infinity, this.signal)
    this.steps = new Steps(site, run, { ...turn, signal: this.signal })
    this.known = knownResultsOf(site.agent.events())
    this.queue = new PQueue({ concurrency: maxConcurrent + maxExternal, autoStart: false })
  }

  async toEnd(): Promise<Outcome> {
    try {
      return await this.loop()
    } catch (error) {
      if (error instanceof RunnerLost) this.lost = error
      throw error
    } finally {
      // An interrupt has stopped the steps already. After a lost runner the run is replayed, and needs them.
      const leavesSteps = this.signal.aborted || this.lost !== undefined
      this.over.abort()
      this.queue.clear()
      this.reads.clear()
      if (!leavesSteps) await this.steps.stopAll()
    }
  }

  private async loop(): Promise<Outcome> {
    let advance = await this.script.advance()
    for (;;) {
      await this.take(advance)
      if (advance.ending) return this.outcomeOf(advance.ending)
      const answer = await this.next()
      if (!answer) return { stopReason: 'limit', diagnostic: this.limit }
      this.count.unanswered -= 1
      advance = await this.script.advance({ number: answer.asked.number, result: answer.result })
    }
  }

  private async take({ calls, lines }: Advance): Promise<void> {
    const { count, run } = this
    count.advances += 1
    count.unanswered += calls.length
    for await (const { kind, text, call } of paced(lines)) {
      // A replay gives the same lines again.
      if (++count.lines > run.lines) this.record({ type: 'script-line', kind, text, key: this.keyOf[call ?? -1] })
    }
    for await (const call of paced(calls)) {
      const key = this.keys.next(call)
      this.ask({ ...call, key })
      this.keyOf.push(key)
    }
  }

  private ask(asked: Asked): void {
    const { key, call, phase } = asked
    const known = this.known.get(key)
    this.known.delete(key)
    // What an earlier run has done counts against no limit.
    const isAllowed = known?.isReused || this.admit(call)
    if (known) return this.keep({ asked, ...known })
    if (!isAllowed && !this.steps.isBegun(key)) return
    const described = isRead(call) ? {} : this.steps.describe(key, call)
    if (!this.run.open.has(key)) this.record({ type: 'call', key, kind: call.kind, ...described, phase })
    this.count.underWay += 1
    // Later stages go first, so that a pipeline finishes items as it goes.
    const priority = this.steps.isBegun(key) ? Number.MAX_SAFE_INTEGER : this.count.advances
    void (isRead(call) ? this.reads : this.queue).add(() => this.make(asked), { priority })
  }

  private admit({ kind }: StepCall | ReadCall): boolean {
    const { context } = this.site
    const { maxWorkflowAgents } = context.settings.limits
    const most = Math.max(FEWEST_CALLS, CALLS_PER_AGENT * maxWorkflowAgents)
    const setting = describeLimit('maxWorkflowAgents', context)
    if (kind === 'start' && ++this.count.agents > maxWorkflowAgents)
      this.limit ??= `The script asked for more agents than ${setting}.`
    else if (++this.count.calls > most)
      this.limit ??= `The script made over ${most} calls, the most that goes with ${setting}. See that its loops end.`
    else return true
    return false
  }

  private keep(answer: Answer & KnownResult): void {
    const { logged } = this
    const isLater = (size: number): boolean => size === 0 || (logged[size - 1]?.order ?? 0) > answer.order
    logged.splice(largest(0, logged.length, isLater), 0, answer)
  }

  private async make(asked: Asked): Promise<void> {
    const { key, call } = asked
    try {
      const spent = isRead(call) || this.steps.isBegun(key) ? undefined : this.steps.whyNoMore()
      this.limit ??= spent
      if (isRead(call)) this.fresh.push({ asked, result: { value: await this.script.read(call) } })
      else if (spent === undefined) this.fresh.push({ asked, result: { settlement: await this.steps.make(key, call) } })
    } catch (error) {
      if (error instanceof RunnerLost && isRead(call)) this.lost = error
      else this.fresh.push({ asked, result: { error: asRefusal(error).message } })
    }
    this.count.underWay -= 1
    this.woken.resolve()
  }

  /** Logs which result the script gets next. There is none once only calls past a limit are left. */
  private async next(): Promise<Answer | undefined> {
    const old = this.logged.pop()
    if (old && !old.isReplay) this.recordReuse(old)
    if (old) return old
    this.queue.start()
    for (;;) {
      this.signal.throwIfAborted()
      if (this.lost) throw this.lost
      const answer = this.fresh.shift()
      if (answer) {
        const { asked, result } = answer
        const label = this.run.open.get(asked.key)?.label
        const ended = 'settlement' in result ? endOfStep(result.settlement) : { ...result, label }
        this.record({ type: 'call-ended', key: asked.key, ...ended })
      }
      if (answer || this.count.underWay === 0) return answer
      this.woken = deferred()
      await this.woken.promise
    }
  }

  private recordReuse({ asked: { key, phase }, result }: Answer): void {
    const { agent_id: agentId, label } = 'settlement' in result ? result.settlement : {}
    this.record({ type: 'call-reused', key, agentId, label, phase })
  }

  private outcomeOf(ending: NonNullable<Advance['ending']>): Outcome {
    if (!('value' in ending)) return ending
    const { unanswered } = this.count
    const text = `The script returned without awaiting ${unanswered} call(s), which were stopped or never made.`
    if (unanswered > 0) this.record({ type: 'note', text })
    if (ending.value !== undefined) this.record({ type: 'structured', value: ending.value })
    return { stopReason: 'completed' }
  }

  private record(event: Event): void {
    this.signal.throwIfAborted()
    this.site.agent.record(event)
  }
}

/** Steps that are still at work when it ends are stopped. */
export function driveRun(site: WorkflowSite, run: Run, turn: RunTurn, script: RunningScript): Promise<Outcome> {
  return new Driving(site, run, turn, script).toEnd()
}
