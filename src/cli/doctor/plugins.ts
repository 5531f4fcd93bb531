import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { composeRuntime } from '../../compose.ts'
import type { Provider } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import type { Runtime } from '../../runtime/runtime.ts'
import { rm } from '../../runtime/util/busy-files.ts'
import { type CheckLimits, type Finding, runCheck } from './check.ts'

/** A throwaway runtime with the user's plugins in it, so that providers can be checked even if the real one fails. */
export interface ScratchRuntime {
  runtime: Runtime
  findings: Finding[]
  /** The user's context, without the plugins that did not load. */
  context: Context
  /** Throws if the settings and the plugins conflict. */
  providers(): { provider: Provider; isFromPlugin: boolean }[]
  close(): Promise<void>
}

export async function openScratchRuntime(
  limits: CheckLimits,
  given: Context,
  warn: (error: unknown) => void,
): Promise<ScratchRuntime> {
  const folder = await mkdtemp(join(tmpdir(), 'subagent-doctor-'))
  const runtime = await composeRuntime(folder, warn)
  const withPlugins = (plugins: string[]): Context => ({ ...given, settings: { ...given.settings, plugins } })
  const loaded: string[] = []
  const findings: Finding[] = []
  // In order, as the runtime does: one may build on another.
  for (const plugin of given.settings.plugins) {
    const timeoutFix = `Mend it, remove it from "plugins" in ${given.settingsFile}`
    const finding = await runCheck(limits, { check: `plugin ${plugin}`, timeoutFix }, async () => {
      await runtime.connect(withPlugins([...loaded, plugin]))
      return { status: 'ok', message: 'It loads.' }
    })
    findings.push(finding)
    if (finding.status === 'ok') loaded.push(plugin)
  }

  const context = withPlugins(loaded)
  return {
    runtime,
    findings,
    context,
    providers() {
      const others = runtime.registry.providers(withPlugins([])).map(({ name }) => name)
      return runtime.registry
        .providers(context)
        .map((provider) => ({ provider, isFromPlugin: !others.includes(provider.name) }))
    },
    close: () => runtime.close().finally(() => rm(folder, { recursive: true, force: true })),
  }
}
