import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { composeRuntime } from '../../compose.ts'
import type { Provider } from '../../runtime/contract/provider.ts'
import type { Runtime } from '../../runtime/runtime.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type Bounds, type Finding, runCheck } from './check.ts'

/** A throwaway runtime with the user's plugins in it, so that providers can be checked although the real one fails. */
export interface Trial {
  runtime: Runtime
  findings: Finding[]
  /** The user's, less the plugins that did not load. */
  context: Context
  /** Throws where the settings and the plugins do not fit together. */
  providers(): { provider: Provider; isFromPlugin: boolean }[]
  close(): Promise<void>
}

export async function tryPlugins(bounds: Bounds, given: Context, warn: (error: unknown) => void): Promise<Trial> {
  const folder = await mkdtemp(join(tmpdir(), 'subagent-doctor-'))
  const runtime = await composeRuntime(folder, warn)
  const naming = (plugins: string[]): Context => ({ ...given, settings: { ...given.settings, plugins } })
  const loaded: string[] = []
  const findings: Finding[] = []
  // In order, as the runtime does: one may build on another.
  for (const plugin of given.settings.plugins) {
    const ifSilent = `Mend it, remove it from "plugins" in ${given.settingsFile}`
    const finding = await runCheck(bounds, { check: `plugin ${plugin}`, ifSilent }, async () => {
      await runtime.connect(naming([...loaded, plugin]))
      return { status: 'ok', message: 'It loads.' }
    })
    findings.push(finding)
    if (finding.status === 'ok') loaded.push(plugin)
  }

  const context = naming(loaded)
  return {
    runtime,
    findings,
    context,
    providers() {
      const others = runtime.registry.providers(naming([])).map(({ name }) => name)
      return runtime.registry
        .providers(context)
        .map((provider) => ({ provider, isFromPlugin: !others.includes(provider.name) }))
    },
    close: () => runtime.close().finally(() => rm(folder, { recursive: true, force: true })),
  }
}
