import { pathToFileURL } from 'node:url'
import * as z from 'zod'
import { messageOf, Refusal } from './contract/errors.ts'
import type { Context } from './contract/settings.ts'
import { type LibraryBackend, type LibraryUser, libraryOf, type PluginRuntime } from './library.ts'

export type Plugin = (runtime: PluginRuntime) => void | Promise<void>

const pluginModule = z.object({
  default: z.custom<Plugin>((value) => typeof value === 'function'),
})

/** Runs each plugin once per runtime, for the first connection whose settings name it. */
export class Plugins {
  private readonly loads = new Map<string, Promise<void>>()
  /** For each plugin, the latest context of each workspace that names it. */
  private readonly contexts = new Map<string, Map<string, Context>>()
  private failures = 0

  constructor(private readonly runtime: LibraryBackend) {}

  async load(context: Context): Promise<void> {
    for (const path of context.settings.plugins) {
      const contexts = this.contexts.get(path) ?? new Map<string, Context>()
      this.contexts.set(path, contexts.set(context.workspace, context))
      const load = this.loads.get(path) ?? this.run(path, context, contexts)
      this.loads.set(path, load)
      await load
    }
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
      throw new Refusal(
        'BAD_CONFIG',
        `The plugin ${plugin} failed to load: ${messageOf(error)}. Mend it, or remove it from "plugins" in ${context.settingsFile}.`,
      )
    }
  }
}
