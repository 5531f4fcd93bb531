// The library in the runtime's own process, where it can also register things and act as an agent.

import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { type Method, type Replies, type Request, requests, type Service, serviceOf } from './contract/api.ts'
import { parseArguments } from './contract/errors.ts'
import type { NoticeId } from './contract/ids.ts'
import type { Provider, Setup } from './contract/provider.ts'
import type { Context } from './contract/settings.ts'
import type { Lifecycle, LifecycleEvents, Listener } from './extensions/lifecycle.ts'
import type { Registry } from './extensions/registry.ts'
import type { Setups } from './extensions/setups.ts'
import { type Calls, callsOver } from './library-calls.ts'

/** What a plugin is handed. Each `register…` and `on` returns the function that undoes it. */
export interface PluginRuntime extends Calls {
  registerProvider(provider: Provider): () => void
  getProvider(name: string): Provider | undefined
  /** The providers' names, in the order of registration. */
  list(): string[]
  reportFrom(id: string, output: string): Promise<{ noticeId: NoticeId }>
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

const callable = z.custom((value) => typeof value === 'function', 'must be a function')
const providerShape = z.object({
  name: z.string().min(1),
  description: z.string(),
  driver: z.object({ name: z.string().min(1), open: callable }),
  capabilities: z.object({}),
  prepare: callable,
})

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

  return {
    ...callsOver({ serviceAs, root: () => runtime.rootService(user.context()), isShared: false }),
    registerProvider(provider) {
      parseArguments(providerShape, provider)
      const scope = plugin === undefined ? undefined : { plugin, context: user.context() }
      return undoable(runtime.registry.register(provider, scope))
    },
    getProvider: (name) => runtime.registry.providers(user.context()).find((provider) => provider.name === name),
    list: () => runtime.registry.providers(user.context()).map(({ name }) => name),
    reportFrom: (id, output) => serviceAs(id).report({ output, callId: randomUUID() }),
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
