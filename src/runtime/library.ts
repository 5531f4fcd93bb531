import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import {
  type LandOptions,
  landOptions,
  type Method,
  type OpenRequest,
  type Receipt,
  type Replies,
  type Request,
  type Row,
  requests,
  type SendOptions,
  type Service,
  type StartOptions,
  sendOptions,
  serviceOf,
  startOptions,
} from './contract/api.ts'
import { parseArguments, Refusal } from './contract/errors.ts'
import type { AgentId, MessageId, NoticeId } from './contract/ids.ts'
import { isSettlement, type LandingOutcome, landingOutcomeOf, type Notice, type Settlement } from './contract/notice.ts'
import type { Provider, Setup } from './contract/provider.ts'
import type { Context, Mode } from './contract/settings.ts'
import type { Lifecycle, LifecycleEvents, Listener } from './extensions/lifecycle.ts'
import type { Registry } from './extensions/registry.ts'
import type { Setups } from './extensions/setups.ts'

export interface CallOptions {
  /** The live agent in whose name the call is made. Default: the root. */
  parent?: string
  signal?: AbortSignal
}

export interface WaitOptions extends CallOptions {
  until?: 'all' | 'any'
  /** Hears once of each request for access below the root's children. The wait goes on when it has returned. */
  onRequest?: (request: OpenRequest) => unknown
}

export type Start = Omit<StartOptions, 'mode'> & CallOptions

export interface Run {
  id: AgentId
  /** Resolves however the child ends. */
  result: Promise<Settlement>
  /** Aborts the child if it still runs, and resolves when it and its tree are quiet. May be repeated. */
  dispose(): Promise<void>
}

/** What a plugin is handed. Each `register…` and `on` returns the function that undoes it. */
export interface PluginRuntime {
  registerProvider(provider: Provider): () => void
  getProvider(name: string): Provider | undefined
  /** The providers' names, in the order of registration. */
  list(): string[]
  /** Starts a one-shot child. Its signal cancels it at any time. */
  start(request: Start): Promise<Run>
  /** Resolves when the first message is on disk. Its signal counts only until then. */
  startContinuable(request: Start): Promise<{ id: AgentId; messageId: MessageId }>
  followup(
    id: string,
    message: string,
    options?: CallOptions & SendOptions,
  ): Promise<Pick<Receipt, 'messageId' | 'delivery'>>
  /** Takes back a message that is queued or parked. */
  withdraw(id: string, messageId: string, options?: Pick<CallOptions, 'parent'>): Promise<void>
  interrupt(id: string, options?: Pick<CallOptions, 'parent'> & { tree?: boolean }): Promise<void>
  /** Lands or discards a settled child's branch. Resolves however that ends. Its signal ends only the wait. */
  land(id: string, options?: LandOptions & CallOptions): Promise<LandingOutcome>
  reportFrom(id: string, output: string): Promise<{ noticeId: NoticeId }>
  /** Waits until the agents have settled or a waking report comes. Returns the notices, whole, and marks them read. */
  wait(ids?: string[], options?: WaitOptions): Promise<Notice[]>
  /** The workspace's open requests for access. */
  approvals(): Promise<OpenRequest[]>
  /** Passes on a person's answer. Rejects if the request is unknown, answered or closed. */
  approve(requestId: string): Promise<void>
  deny(requestId: string): Promise<void>
  listChildren(parent?: string): Promise<Row[]>
  listDescendants(parent?: string): Promise<Row[]>
  registerContinuableSetup(setup: Setup): () => void
  /** With `parent`, only the activations of that agent's children; with `parent: null`, of the root's. */
  on<Name extends keyof LifecycleEvents>(
    name: Name,
    listener: Listener<Name>,
    scope?: { parent: string | null },
  ): () => void
}

/** What the library needs of the runtime in its own process. */
export interface LibraryBackend {
  readonly lifecycle: Lifecycle
  readonly registry: Registry
  readonly setups: Setups
  /** The service as the root of a workspace, with no server behind it. */
  rootService(context: Context): Service
  /** The service as a live agent of that workspace. */
  agentService(context: Context, id: string): Service
  /** How an agent ended, once it has. */
  settlementOf(context: Context, id: string): Promise<Settlement>
}

/** Who uses the library: a program, or a plugin. */
export interface LibraryUser {
  /** The latest context, for the members that cannot wait for a fresh one. */
  context(): Context
  /** Runs before each call to the service. */
  refresh?(): Promise<void>
  /** Whether it is told of the activations in a workspace. */
  hears(workspace: string): boolean
  /** The plugin that this is handed to. `undos` collects what takes its registrations back. */
  plugin?: { path: string; undos: (() => void)[] }
}

// Callers may be plain JavaScript, and a misspelt `denyTools` that passed unseen would widen a child's rights.
const startShape = startOptions.omit({ mode: true }).strict()
const landShape = landOptions.strict()
const callable = z.custom((value) => typeof value === 'function', 'must be a function')
const providerShape = z.object({
  name: z.string().min(1),
  description: z.string(),
  driver: z.object({ name: z.string().min(1), open: callable }),
  capabilities: z.object({}),
  prepare: callable,
})

function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason)
    signal?.addEventListener('abort', abort)
    if (signal?.aborted) abort()
    void work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort))
  })
}

export function libraryOf(runtime: LibraryBackend, user: LibraryUser): PluginRuntime {
  const plugin = user.plugin?.path
  const undoable = (undo: () => void): (() => void) => {
    user.plugin?.undos.push(undo)
    return undo
  }
  const serviceAs = (agent: string | undefined): Service =>
    serviceOf(
      async <Name extends Method>(
        method: Name,
        request: Request<Name>,
        signal?: AbortSignal,
      ): Promise<Replies[Name]> => {
        parseArguments<unknown>(requests[method], request)
        await user.refresh?.()
        const service =
          agent === undefined ? runtime.rootService(user.context()) : runtime.agentService(user.context(), agent)
        return service[method](request, signal)
      },
    )

  function begin({ parent, signal, ...options }: Start, mode: Mode): Promise<Receipt> {
    return serviceAs(parent).start({ ...parseArguments(startShape, options), mode, callId: randomUUID() }, signal)
  }

  async function start(request: Start): Promise<Run> {
    const { agentId } = await begin(request, 'one-shot')
    const { parent, signal } = request
    const root = runtime.rootService(user.context())
    const abort = (): void => void root.interrupt({ agentId }).catch(() => {})
    signal?.addEventListener('abort', abort)
    if (signal?.aborted) abort()
    const result = runtime.settlementOf(user.context(), agentId).then(async (settlement) => {
      signal?.removeEventListener('abort', abort)
      if (parent === undefined) await root.markRead({ noticeIds: [settlement.notice_id] })
      return settlement
    })
    const quiet = result.then(
      () => {},
      () => {},
    )
    return { id: agentId, result, dispose: () => (abort(), quiet) }
  }

  async function land(
    id: string,
    { parent, signal, ...options }: LandOptions & CallOptions = {},
  ): Promise<LandingOutcome> {
    const request = { ...parseArguments(landShape, options), agentId: id, callId: randomUUID() }
    const { agentId } = await serviceAs(parent).land(request, signal)
    const settlement = await unlessAborted(runtime.settlementOf(user.context(), agentId), signal)
    if (parent === undefined) await runtime.rootService(user.context()).markRead({ noticeIds: [settlement.notice_id] })
    return landingOutcomeOf(settlement)
  }

  async function wait(
    ids: string[] | undefined,
    { parent, signal, until = 'all', onRequest }: WaitOptions = {},
  ): Promise<Notice[]> {
    if (onRequest && parent !== undefined)
      throw new Refusal(
        'INVALID_ARGUMENT',
        'Only the root hears of requests for access. Leave out parent or onRequest.',
      )
    const service = serviceAs(parent)
    const request = { agentIds: ids, until, adopt: true, requests: onRequest !== undefined }
    const { agentIds, asked } = await service.wait(request, signal)
    if (asked) {
      const { requests: open } = await service.approvals({})
      for (const each of open) if (asked.includes(each.request_id)) await onRequest?.(each)
      return wait(ids, { parent, signal, until, onRequest })
    }
    const all: Notice[] = []
    for (let about = agentIds; ; ) {
      const { notices, more } = await service.collect({ about, again: ids !== undefined, whole: true })
      await service.markRead({ noticeIds: notices.map((notice) => notice.notice_id) })
      all.push(...notices)
      if (more === 0 || notices.length === 0) return all
      const settled = new Set(notices.filter(isSettlement).map((notice) => notice.agent_id))
      about = about.filter((id) => !settled.has(id))
    }
  }

  async function decide(requestId: string, granted: boolean): Promise<void> {
    await serviceAs(undefined).decide({ requestId, granted, by: 'library', callId: randomUUID() })
  }

  const rows = async (scope: 'children' | 'descendants', parentId: string | undefined): Promise<Row[]> =>
    (await serviceAs(undefined).list({ scope, parentId, all: true })).rows

  return {
    registerProvider(provider) {
      parseArguments(providerShape, provider)
      const scope = plugin === undefined ? undefined : { plugin, context: user.context() }
      return undoable(runtime.registry.register(provider, scope))
    },
    getProvider: (name) => runtime.registry.providers(user.context()).find((provider) => provider.name === name),
    list: () => runtime.registry.providers(user.context()).map(({ name }) => name),
    start,
    async startContinuable(request) {
      const { agentId, messageId } = await begin(request, 'continuable')
      return { id: agentId, messageId }
    },
    async followup(agentId, message, { parent, signal, ...options } = {}) {
      const request = { ...parseArguments(sendOptions, options), agentId, message, callId: randomUUID() }
      const { messageId, delivery } = await serviceAs(parent).send(request, signal)
      return { messageId, delivery }
    },
    async withdraw(agentId, messageId, { parent } = {}) {
      await serviceAs(parent).withdraw({ agentId, messageId })
    },
    async interrupt(agentId, { parent, tree } = {}) {
      await serviceAs(parent).interrupt({ agentId, tree })
    },
    land,
    reportFrom: (id, output) => serviceAs(id).report({ output, callId: randomUUID() }),
    wait,
    approvals: async () => (await serviceAs(undefined).approvals({})).requests,
    approve: (requestId) => decide(requestId, true),
    deny: (requestId) => decide(requestId, false),
    listChildren: (parent) => rows('children', parent),
    listDescendants: (parent) => rows('descendants', parent),
    registerContinuableSetup: (setup) => undoable(runtime.setups.register(setup, plugin)),
    on: (name, listener, scope) =>
      undoable(
        runtime.lifecycle.on(name, (event) => {
          if (!('id' in event)) return listener(event)
          const isInScope = !scope || (event.parentId ?? null) === scope.parent
          return isInScope && user.hears(event.workspace) ? listener(event) : undefined
        }),
      ),
  }
}
