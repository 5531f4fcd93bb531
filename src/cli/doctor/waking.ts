import { ifPossible } from '../../runtime/util/if-possible.ts'
import { readCurrentConfig } from '../setup/current-config.ts'
import { HOSTS } from '../setup/hosts.ts'
import { serverCommandOf } from '../setup/lasting-path.ts'
import { entryPath } from '../setup/server-entry.ts'
import type { Finding } from './check.ts'

/** For each host that has our entry and can be woken. A file that does not parse is its host's to report. */
export function checkWaking(entryPoint: string, env = process.env): Finding[] {
  const serverCommand = serverCommandOf(entryPoint)
  return HOSTS.flatMap((host): Finding[] => {
    const config = ifPossible(() => readCurrentConfig({ host, serverCommand, env, cwd: process.cwd() }))
    if (!config?.hook || config.hostDraft.at(entryPath(host)) === undefined) return []
    const { hook, hostDraft, claudeDraft = hostDraft } = config
    const [check, command] = [`waking ${host.name}`, `"subagent-mcp setup ${host.name} --write --hook"`]
    if (!hook.isInstalled)
      return [{ check, status: 'info', message: `Nothing wakes an idle ${host.title}. ${command} changes that.` }]
    ifPossible(() => hook.install())
    if ([claudeDraft, ...hook.files].some(({ isChanged }) => isChanged))
      return [{ check, status: 'warning', message: `Its hook is incomplete, or is another install's. Run ${command}.` }]
    return [{ check, status: 'ok', message: `The hook that wakes an idle ${host.title} is installed.` }]
  })
}
