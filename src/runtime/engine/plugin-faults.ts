// Remembers which plugins have ended a runner, so that the others' work goes on without them.

import { statSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { Fault } from '../contract/runner.ts'
import type { Context } from '../contract/settings.ts'
import { orElse } from '../util/shortage.ts'
import { ellipsize, oneLine } from '../util/text.ts'

const LEFT_OUT_MINUTES = 10
/** A runner that dies twice within this time, with no word of why, is put down to its plugins. */
const REPEAT_MS = 60_000

/** Changes when a plugin is mended. Absent for a file that this process may not look at. */
export function stampOf(path: string): number | undefined {
  return orElse(undefined, () => statSync(path).mtimeMs)
}

/** Those whose own file is on the stack, or else a file of their folder. */
function namedIn(stack: string, plugins: readonly string[]): string[] {
  const isShown = (path: string): boolean => stack.includes(path) || stack.includes(pathToFileURL(path).href)
  const exact = plugins.filter(isShown)
  return exact.length > 0 ? exact : plugins.filter((plugin) => isShown(join(dirname(plugin), sep)))
}

export class PluginFaults {
  private readonly faults = new Map<string, { what: string; until: number; stamp?: number }>()
  private readonly lastDeaths = new Map<string, number>()

  /** Takes note that a runner with these plugins has died. Returns whether that is their doing. */
  blame(plugins: readonly string[], fault: Fault | undefined): boolean {
    const now = Date.now()
    const isRepeat = now - (this.lastDeaths.get(plugins.join()) ?? 0) < REPEAT_MS
    this.lastDeaths.set(plugins.join(), now)
    const named = fault ? namedIn(fault.stack, plugins) : []
    const guilty = named.length === 0 && isRepeat ? plugins : named
    const did = ellipsize(oneLine(fault?.what ?? 'died twice within a minute'), 500)
    const what = named.length === 1 ? did : `ran in a process that ${did}`
    for (const plugin of guilty)
      this.faults.set(plugin, { what, until: now + LEFT_OUT_MINUTES * 60_000, stamp: stampOf(plugin) })
    return guilty.length > 0
  }

  /** The plugins that this connection names, less those that are left out. */
  soundOf({ settings }: Context): string[] {
    return settings.plugins.filter((plugin) => this.faultOf(plugin) === undefined)
  }

  /** What results must say of the others. */
  notesFor({ settings, settingsFile }: Context): string[] {
    return settings.plugins.flatMap((plugin) => {
      const what = this.faultOf(plugin)
      return what === undefined
        ? []
        : `The plugin ${plugin} ${what}, so it is left out for ${LEFT_OUT_MINUTES} minutes or until its file changes. Mend it, or remove it from "plugins" in ${settingsFile}.`
    })
  }

  private faultOf(plugin: string): string | undefined {
    const fault = this.faults.get(plugin)
    return fault && Date.now() < fault.until && stampOf(plugin) === fault.stamp ? fault.what : undefined
  }
}
