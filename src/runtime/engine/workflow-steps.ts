// Makes a workflow's calls that a child answers.

import type { Service } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { EventOf } from '../contract/events.ts'
import { agentIdFor } from '../contract/ids.ts'
import type { Settlement } from '../contract/notice.ts'
import { type Context, describeLimit } from '../contract/settings.ts'
import { allowsTool } from '../contract/tool-filter.ts'
import type { StepCall } from '../contract/workflow.ts'
import type { Run } from '../session/run.ts'
import type { Agent } from '../store/agent.ts'
import { labelOf } from '../util/label.ts'
import type { Tree } from './budget.ts'
import type { Account } from './spending.ts'

const TOOL_OF = { start: 'subagent', send: 'send_message', land: 'land_agent' }
const LEFT_RUNNING = 'Its workflow ended without waiting for it.'

interface LiveStep {
  agent: Agent
  done: Promise<void>
  interrupt(diagnostic: string, tree: boolean): Promise<void>
}

/** What a run uses of its activation. */
export interface WorkflowSite {
  agent: Agent
  context: Context
  service: Service
  tree: Tree
  children: ReadonlySet<LiveStep>
}

/** What a run uses of its turn. */
export interface RunTurn {
  account: Account
  /** Aborts when the turn is stopped or has ended. */
  signal: AbortSignal
  sync(): Promise<void>
}

export class Steps {
  /** The calls that have yet to be accepted or refused. */
  private readonly asking = new Set<Promise<unknown>>()

  constructor(
    private readonly site: WorkflowSite,
    private readonly run: Run,
    private readonly turn: RunTurn,
  ) {}

  /** How the call is logged. A child answers one call at a time, so a second one names no child, and is refused. */
  describe(key: string, call: StepCall): Pick<EventOf<'call'>, 'agentId' | 'label'> {
    if (call.kind !== 'start') return this.run.awaited.has(call.agentId) ? {} : { agentId: call.agentId }
    return { agentId: agentIdFor(this.callIdOf(key)), label: labelOf(call.options.label, call.options.prompt) }
  }

  /** Whether a child took the call before a crash. */
  isBegun(key: string): boolean {
    const call = this.run.open.get(key)
    return call?.settlement !== undefined || this.live(call?.agentId) !== undefined
  }

  /** Why the tree's budget allows no more work. */
  whyNoMore(): string | undefined {
    const { tree, context } = this.site
    if (!tree.hasTokensLeft(context)) return `The workflow reached ${describeLimit('maxTokensPerTree', context)}.`
    return this.turn.account.whyNoMore(context)
  }

  /** Safe to repeat, since the call's id follows from its key. */
  async make(key: string, call: StepCall): Promise<Settlement> {
    const open = this.run.open.get(key)
    if (open?.agentId === undefined)
      throw new Refusal('INVALID_ARGUMENT', 'That agent has yet to answer another call. Await that one first.')
    if (!this.isBegun(key)) {
      const accepted = this.ask(this.callIdOf(key), call)
      this.asking.add(accepted)
      await accepted.finally(() => this.asking.delete(accepted))
    }
    await this.live(open.agentId)?.done
    if (open.settlement) return open.settlement
    throw new Refusal('UNAVAILABLE', `The outcome of ${open.agentId} did not reach the workflow. read_agent shows it.`)
  }

  /** Call it once the turn's signal has aborted, so that no call is accepted later. */
  async stopAll(): Promise<void> {
    await Promise.allSettled(this.asking)
    await Promise.all([...this.site.children].map((child) => child.interrupt(LEFT_RUNNING, true)))
  }

  private async ask(callId: string, call: StepCall): Promise<unknown> {
    const { service, agent } = this.site
    const { signal } = this.turn
    if (!allowsTool(agent.session.descriptor.toolFilter, TOOL_OF[call.kind]))
      throw new Refusal(
        'UNAUTHORIZED',
        `You have no ${TOOL_OF[call.kind]} tool, so your script has none. Do without it.`,
      )
    // A replay must come to this call again, so all that led to it goes to disk first.
    await this.turn.sync()
    if (call.kind === 'start') return service.start({ ...call.options, callId }, signal)
    if (call.kind === 'land') return service.land({ ...call.options, agentId: call.agentId, callId }, signal)
    return service.send({ ...call.options, agentId: call.agentId, message: call.message, callId }, signal)
  }

  private live(id: string | undefined): LiveStep | undefined {
    return [...this.site.children].find((child) => child.agent.id === id)
  }

  /** A program may resume two workflows under one id of its own, which gives their runs the same message id. */
  private callIdOf(key: string): string {
    return `${this.site.agent.id} ${this.run.message.id} ${key}`
  }
}
