// The server's part in waking: it notes which conversation gave which work, and tells the model what will wake it.
import * as z from 'zod'
import type { Service } from '../../runtime/contract/api.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Origin } from '../../runtime/contract/origin.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { variable } from '../../runtime/util/environment.ts'
import { ifPossible } from '../../runtime/util/if-possible.ts'
import type { CallWaking } from '../../tools/waking.ts'
import { CodexThread, WAKE_VARIABLE } from './codex.ts'
import { MAX_ROUNDS } from './history.ts'
import { conversationOfProcess, Journal } from './journal.ts'
import type { Timing } from './waiter.ts'

export const WILL_BE_WOKEN =
  'The main conversation of this window will be woken when there is news, so it may end its turn.'
export const START_WAITING =
  'In an interactive session you will be woken when there is news, if you first start the waiting command for subagents, which came with the prompt.'
const PAST_THE_BOUND = `Nothing wakes you for this work, since you have delegated on ${MAX_ROUNDS} wakes with no word from the user. Call wait_agent, or tell the user that its outcome is kept until they write.`

/** Codex's goes into a command line. */
const id = z.string().regex(/^\w[\w-]{0,99}$/)

interface Caller {
  conversation: string
  /** The server has other conversations, which are woken too, so their notices are left to them. */
  isOneOfSeveral?: boolean
  /** The runtime of release 0.1.0 can wake only a whole process, which is enough for this host. */
  isWholeProcess?: boolean
  beforeWork?(journal: Journal): Promise<void>
  afterWork?(journal: Journal): void
  takeFailure?(): string | undefined
  /** What the model is told, if it will be woken. */
  promise(journal: Journal): string | undefined
}

function promiseForGemini(journal: Journal): string {
  return journal.read().hasWaiter ? WILL_BE_WOKEN : START_WAITING
}

function promiseFor(running: string[], caller: Caller, journal: Journal): string | undefined {
  const history = journal.read()
  const own = running.filter((agentId) => history.owns(agentId))
  if (own.length === 0) return undefined
  return own.every((agentId) => history.mayWakeFor(agentId)) ? caller.promise(journal) : PAST_THE_BOUND
}

export class Conversations {
  private readonly journals = new Map<string, Journal>()
  /** The conversation that last gave each agent work. */
  private readonly owners = new Map<string, string>()
  private readonly threads = new Map<string, CodexThread>()
  private geminiSession?: string
  private hasRuntimeNews = false

  constructor(private readonly timing?: Partial<Timing>) {}

  of(origin: Origin, context: Context): CallWaking | undefined {
    const { server, hostPid, dataDir, depth } = context
    // A child's program has nobody to wake it for.
    if (hostPid === undefined || depth > 0) return undefined
    const caller = this.callerOf(origin, context, hostPid)
    if (!caller) return undefined
    const { conversation } = caller
    const journal = this.journals.get(conversation) ?? new Journal(dataDir, conversation)
    this.journals.set(conversation, journal)
    const given: string[] = []
    let failure: string | undefined
    const give = async (service: Service, agentIds: string[]): Promise<void> => {
      if (agentIds.length === 0) return
      given.push(...agentIds)
      try {
        for (const agentId of agentIds) this.pass(agentId, caller)
        this.hasRuntimeNews ||= await service.news({ hostPid }).then(Boolean, () => false)
        await caller.beforeWork?.(journal)
        journal.append(...agentIds.map((agentId) => ({ type: 'gave' as const, agentId, server, hostPid })))
        caller.afterWork?.(journal)
      } catch (error) {
        failure = messageOf(error)
      }
    }
    return {
      watch: (service) => this.watch(service, caller, { server, hostPid }, (agentIds) => give(service, agentIds)),
      note: (running = given) => {
        failure ??= caller.takeFailure?.()
        if (!this.hasRuntimeNews && !caller.isWholeProcess) return undefined
        try {
          if (failure === undefined) return promiseFor(running, caller, journal)
        } catch (error) {
          failure = messageOf(error)
        }
        return `Nothing wakes you, so call wait_agent before you finish. Tell the user why: ${failure}`
      },
    }
  }

  private pass(agentId: string, { conversation, isOneOfSeveral }: Caller): void {
    const earlier = this.owners.get(agentId) ?? conversation
    this.owners.set(agentId, conversation)
    if (isOneOfSeveral && earlier !== conversation) this.journals.get(earlier)?.append({ type: 'passed', agentId })
  }

  /** The agents whose notices another conversation is there to read. */
  private ownedByOthers(conversation: string): string[] {
    const others = [...this.journals].flatMap(([each, journal]) => (each === conversation ? [] : [journal.read()]))
    return [...this.owners.keys()].filter((agentId) => others.some((history) => history.owns(agentId)))
  }

  private watch(
    service: Service,
    { conversation, isOneOfSeveral }: Caller,
    { server, hostPid }: { server: string; hostPid: number },
    give: (ids: string[]) => Promise<void>,
  ): Service {
    const noted = <Reply extends { agentId: string }>(reply: Reply): Promise<Reply> =>
      give([reply.agentId]).then(() => reply)
    const others = (): string[] | undefined =>
      isOneOfSeveral ? ifPossible(() => this.ownedByOthers(conversation)) : undefined
    return {
      ...service,
      start: (...call) => service.start(...call).then(noted),
      send: (...call) => service.send(...call).then(noted),
      land: (...call) => service.land(...call).then(noted),
      workflow: (...call) => service.workflow(...call).then(noted),
      collect: (request, signal) => service.collect({ ...request, leave: others() }, signal),
      wait: async (request, signal) => {
        // One that has given no work can only mean that of the others.
        const hasWork = [...this.owners.values()].includes(conversation)
        const reply = await service.wait({ ...request, leave: hasWork ? others() : undefined }, signal)
        // A host that was restarted has come back for these, unless their notices still go to another window.
        const unknown = reply.agentIds.filter((agentId) => !this.owners.has(agentId))
        const news = unknown.length > 0 ? await service.news({ hostPid }).catch(() => undefined) : undefined
        const due = new Set<string>(news?.children.flatMap((child) => (child.server === server ? [child.agentId] : [])))
        await give(unknown.filter((agentId) => due.has(agentId)))
        return reply
      },
    }
  }

  private callerOf({ client, meta, added }: Origin, context: Context, hostPid: number): Caller | undefined {
    switch (client ?? '') {
      case 'claude-code': {
        // With -p, or under its SDK, it may quit at the end of the turn.
        const isInteractive = variable(context.env, 'CLAUDE_CODE_ENTRYPOINT') === 'cli'
        return {
          conversation: conversationOfProcess(hostPid),
          isWholeProcess: true,
          promise: (journal) => (isInteractive && journal.read().reportsTurns ? WILL_BE_WOKEN : undefined),
        }
      }
      case 'codex-mcp-client':
        return variable(context.env, WAKE_VARIABLE) === 'codex' ? this.codexCaller(meta, context) : undefined
      case 'gemini-cli-mcp-client':
        // Our hook leaves alone the tools that give no work.
        this.geminiSession = id.safeParse(added?.session).data ?? this.geminiSession
        return this.geminiSession === undefined
          ? undefined
          : { conversation: this.geminiSession, promise: promiseForGemini }
      case 'opencode': {
        // For opencode's own subagent, this is the session at the top.
        const conversation = id.safeParse(added?.wakes).data
        if (conversation === undefined) return undefined
        const promise = (): string | undefined => (added?.session === conversation ? WILL_BE_WOKEN : undefined)
        return { conversation, isOneOfSeveral: true, promise }
      }
      default:
        return undefined
    }
  }

  private codexCaller(meta: Origin['meta'], context: Context): Caller | undefined {
    const conversation = id.safeParse(meta?.threadId).data
    // Codex's own subagent has another root. Nobody would see its answer to a wake.
    if (conversation === undefined || (meta?.sessionId ?? conversation) !== conversation) return undefined
    const thread = this.threads.get(conversation) ?? new CodexThread(conversation, this.timing)
    this.threads.set(conversation, thread)
    return {
      conversation,
      beforeWork: (journal) => thread.catchUp(journal, context),
      takeFailure: () => thread.takeFailure(),
      afterWork: (journal) => thread.watch(journal, context),
      promise: () => (thread.isWatching ? WILL_BE_WOKEN : undefined),
    }
  }
}
