// Runs tool calls, and adds the caller's unread notices to each result.
import { randomUUID } from 'node:crypto'
import type { Service } from '../runtime/contract/api.ts'
import { listUnknown, readArguments, readArgumentsStrictly } from '../runtime/contract/call-arguments.ts'
import { asRefusal, Refusal, refusalIn } from '../runtime/contract/errors.ts'
import { isSettlement, type Notice } from '../runtime/contract/notice.ts'
import type { Tool, ToolCall, ToolResult } from '../runtime/contract/provider.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { abridge } from '../runtime/util/text.ts'
import type { HostApprovals } from './approvals.ts'
import type { Collected, DraftResult, ToolDefinition } from './definition.ts'
import type { HostCall } from './form.ts'
import { listed, ProgressTicker } from './progress.ts'
import { resultOf } from './result.ts'
import type { Waking } from './waking.ts'

const REFUSAL_CHARS = 1000
const MOST_REMEMBERED = 1000
const NOTHING_COLLECTED: Collected = { notices: [], repeats: [], more: 0, running: [] }

interface PendingCall {
  /** The agents that it waits for. No other call's result may carry their settlements. */
  agentIds: readonly string[]
  /** Notices that other results have carried since it asked for its own. The runtime's reply may still hold them. */
  taken?: Set<string>
  /** It came back from a form after its time. Claude Code repeats such a call, and throws the result away. */
  mayBeUnheard?: boolean
}

export interface ToolCaller {
  service: Service
  /** An unknown argument refuses the call. Otherwise a note names it, since a host may add some of its own. */
  isStrict?: boolean
  /** Whether the abort of this call asks to stop its child, and not only to end the wait. */
  cancelStops: (call: ToolCall) => boolean
  context(): Context | Promise<Context>
  waitSeconds(context: Context, call: ToolCall): number
  /** Whether it has `land_agent`, so that a result may point there. */
  canLand?(context: Context): boolean
  /** Only a host has a user to ask. */
  approvals?: HostApprovals
  waking?: Waking
}

/** Serves the tools to one caller. It is the one error boundary, and gives each notice to only one of overlapping calls. */
export class ToolDispatcher {
  private readonly pending = new Set<PendingCall>()
  /** Notices on results that are not yet marked read. */
  private readonly carried = new Set<string>()
  /** The latest notices that reached the caller. A runtime offers one again if its mark was lost, as on a full disk. */
  private readonly given = new Set<string>()
  private readonly marking = new Set<Promise<unknown>>()
  private readonly ticker: ProgressTicker

  constructor(private readonly caller: ToolCaller) {
    this.ticker = new ProgressTicker(caller.service)
  }

  serve(definition: ToolDefinition): Tool {
    const { name, description, inputSchema, readOnly, repeats, takesKey, accepts } = definition
    return {
      name,
      description,
      inputSchema,
      readOnly,
      takesKey,
      repeats: repeats && ((input) => repeats(readArguments(accepts, input).value)),
      call: (input, call) => this.call(definition, input, call),
    }
  }

  /** Resolves when the notices of all sent results are marked read. */
  async drained(): Promise<void> {
    await Promise.all(this.marking)
  }

  private async call(definition: ToolDefinition, input: unknown, call: HostCall): Promise<ToolResult> {
    const { service, cancelStops, approvals } = this.caller
    const pending: PendingCall = { agentIds: [] }
    let endProgress: (() => void) | undefined
    let note: string | undefined
    this.pending.add(pending)
    try {
      const read = this.caller.isStrict ? readArgumentsStrictly : readArguments
      const { value, problem, unknown } = read(definition.accepts, input)
      if (problem !== undefined) throw new Refusal('INVALID_ARGUMENT', problem)
      if (unknown.length > 0)
        note = `${definition.name} does not take ${listUnknown(unknown)} as given, so that had no effect.`
      const context = await this.caller.context()
      const { resultChars } = context.settings.limits
      const awaiting = (agentIds: readonly string[]): void => {
        pending.agentIds = agentIds
        if (call.progress) endProgress = this.ticker.add({ agentIds, tell: call.progress })
      }
      const waitSeconds = this.caller.waitSeconds(context, call)
      const hostGivesUpAt = Date.now() + waitSeconds * 1000
      const whileSuspended = async (work: () => Promise<void>): Promise<void> => {
        endProgress?.()
        this.pending.delete(pending)
        await work()
        this.pending.add(pending)
        awaiting(pending.agentIds)
        pending.mayBeUnheard = Date.now() > hostGivesUpAt
      }
      const asking: Service = approvals
        ? { ...service, wait: (request) => approvals.wait(request, { ...call, whileSuspended }) }
        : service
      const waking = call.origin && this.caller.waking?.(call.origin, context)
      const watched = waking?.watch(asking) ?? asking
      const draft = await definition.run(value, {
        service: watched,
        signal: call.signal,
        callId: call.key ?? randomUUID(),
        origin: call.origin,
        cancelStops: () => cancelStops(call),
        waitSeconds,
        deadline: hostGivesUpAt,
        resultChars,
        awaiting,
      })
      // What was accepted must be acknowledged even if the notices cannot be fetched; they stay unread.
      const collected = await this.collect(watched, draft, pending).catch((error) =>
        definition.readOnly ? Promise.reject(error) : NOTHING_COLLECTED,
      )
      const woken = waking?.note(draft.about && collected.running.map(({ agentId }) => agentId))
      const notes = [note ?? [], approvals?.takeNote() ?? [], collected.notes ?? [], woken ?? []].flat()
      const form = {
        chars: resultChars,
        canLand: this.caller.canLand?.(context) ?? false,
        notes,
        hasView: call.hasView,
      }
      const result = resultOf(draft, this.withoutTaken(collected, draft, pending), form)
      return pending.mayBeUnheard ? result : this.markReadWhenSent(result)
    } catch (error) {
      if (call.signal.aborted) return { text: this.cancelled(pending.agentIds), isError: true }
      // A refusal may echo a long argument, and its fix comes last.
      const noted = note === undefined ? '' : `\nNote: ${note}`
      const text = abridge(asRefusal(error).message, REFUSAL_CHARS - noted.length) + noted
      return { text, isError: true, ...(!refusalIn(error) && { broken: text }) }
    } finally {
      endProgress?.()
      this.pending.delete(pending)
    }
  }

  private cancelled(agentIds: readonly string[]): string {
    const rest =
      agentIds.length > 0 ? ` The outcome of ${listed(agentIds)} will still arrive; wait_agent waits for it.` : ''
    return `This call was interrupted.${rest}`
  }

  private awaitedByOthers(mine: PendingCall): string[] {
    return [...this.pending].flatMap((other) => (other === mine ? [] : other.agentIds))
  }

  private async collect(service: Service, { about = [], again }: DraftResult, mine: PendingCall): Promise<Collected> {
    mine.taken = new Set(this.carried)
    const { notices, unread, ...rest } = await service.collect({ about, again, except: this.awaitedByOthers(mine) })
    const fresh = notices.slice(0, unread)
    const noticeIds = fresh.map(({ notice_id }) => notice_id).filter((id) => this.given.has(id) && !mine.taken?.has(id))
    for (const id of noticeIds) mine.taken.add(id)
    if (noticeIds.length > 0) await service.markRead({ noticeIds }).catch(() => {})
    return { ...rest, notices: fresh, repeats: notices.slice(unread) }
  }

  /** Drops the notices that other calls took, or began to wait for, while this one was fetching them. */
  private withoutTaken(collected: Collected, { about = [], again }: DraftResult, mine: PendingCall): Collected {
    const awaited = new Set(this.awaitedByOthers(mine))
    const isFree = (notice: Notice): boolean => {
      if (isSettlement(notice) && again && about.includes(notice.agent_id)) return true
      return !mine.taken?.has(notice.notice_id) && !(isSettlement(notice) && awaited.has(notice.agent_id))
    }
    return { ...collected, notices: collected.notices.filter(isFree) }
  }

  private markReadWhenSent(result: ToolResult & { notices: string[] }): ToolResult {
    const { notices: noticeIds, ...bare } = result
    if (noticeIds.length === 0) return bare
    for (const id of noticeIds) {
      this.carried.add(id)
      for (const { taken } of this.pending) taken?.add(id)
    }
    const sent = (reached: boolean): void => {
      if (reached) this.remember(noticeIds)
      // If marking fails, the next call tries again.
      const marked: Promise<unknown> = (reached ? this.caller.service.markRead({ noticeIds }) : Promise.resolve())
        .catch(() => {})
        .finally(() => {
          for (const id of noticeIds) this.carried.delete(id)
          this.marking.delete(marked)
        })
      this.marking.add(marked)
    }
    return { ...result, sent }
  }

  private remember(noticeIds: string[]): void {
    for (const id of noticeIds) this.given.add(id)
    for (const id of this.given) {
      if (this.given.size <= MOST_REMEMBERED) return
      this.given.delete(id)
    }
  }
}
