import { pathToFileURL } from 'node:url'
import * as z from 'zod'
import { messageOf, Refusal } from './contract/errors.ts'
import type { Context } from './contract/settings.ts'
import { stampOf } from './engine/plugin-faults.ts'
import { type LibraryBackend, type LibraryUser, libraryOf, type PluginRuntime } from './library.ts'
import { inTime } from './util/in-time.ts'

/**
 * What it registers applies only where the settings name it, and is undone if it throws as it loads. Its own calls act
 * in the first workspace that named it: to act as a child, use `Launch.tools` or `Child.service`. Each runner loads a
 * copy, which hears of the agents that run beside it.
 */
export type Plugin = (runtime: PluginRuntime) => void | Promise<void>

const pluginModule = z.object({
  default: z.custom<Plugin>((value) => typeof value === 'function'),
})

const LOAD_MS = 10_000

function loadRefusal(plugin: string, why: string, { settingsFile }: Context): Refusal {
  return new Refusal(
    'BAD_CONFIG',
    `The plugin ${plugin} failed to load: ${why}. Mend it, or remove it from "plugins" in ${settingsFile}.`,
  )
}

/** Runs each plugin once per process, for the first connection whose settings name it. */
export class Plugins {
  private readonly loads = new Map<string, { done: Promise<void>; isCurrent(): boolean }>()
  /** For each plugin, the latest context of each workspace that names it. */
  private readonly contexts = new Map<string, Map<string, Context>>()
  private failures = 0

  constructor(private readonly runtime: LibraryBackend) {}

  async load(context: Context, paths: readonly string[]): Promise<void> {
    for (const path of paths) {
      const contexts = this.contexts.get(path) ?? new Map<string, Context>()
      this.contexts.set(path, contexts.set(context.workspace, context))
      const load = this.loads.get(path)
      await (load?.isCurrent() ? load.done : this.begin(path, context, contexts))
    }
  }

  /** A plugin that misses its deadline is refused at once from then on, until it has loaded or its file has changed. */
  private begin(path: string, context: Context, contexts: Map<string, Context>): Promise<void> {
    const stamp = stampOf(path)
    let isLate = false
    const loading = this.run(path, context, contexts).then(() => {
      this.loads.set(path, { done: Promise.resolve(), isCurrent: () => true })
    })
    const done = inTime(LOAD_MS, loading, () => {
      isLate = true
      this.failures += 1
      return loadRefusal(path, `it had not returned after ${LOAD_MS / 1000} s`, context)
    })
    this.loads.set(path, { done, isCurrent: () => !isLate || stampOf(path) === stamp })
    return done
  }

  private async run(plugin: string, context: Context, contexts: Map<string, Context>): Promise<void> {
    const undos: (() => void)[] = []
    try {
      // Node remembers a failed import, so a fixed file must be imported under a new URL.
      const loaded: unknown = await import(`${pathToFileURL(plugin).href}?attempt=${this.failures}`)
      const parsed = pluginModule.safeParse(loaded)
      if (!parsed.success) throw new Error('its default export must be a function that takes the runtime')
      const user: LibraryUser = {
        context: () => contexts.get(context.workspace) ?? context,
        hears: (workspace) => contexts.has(workspace),
        plugin: { path: plugin, undos },
      }
      await parsed.data.default(libraryOf(this.runtime, user))
    } catch (error) {
      this.failures += 1
      this.loads.delete(plugin)
      for (const undo of undos) undo()
      throw loadRefusal(plugin, messageOf(error), context)
    }
  }
}
