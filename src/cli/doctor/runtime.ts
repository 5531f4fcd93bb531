import { locationsOf } from '../../config/locations.ts'
import { runtimeStatus } from '../../daemon/control.ts'
import { releaseOf } from '../../daemon/entry.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { reachRuntime } from '../reach.ts'
import type { Verdict } from './check.ts'

/** Reaches it as any command does, so a shared one that this starts leaves by itself when idle. */
export async function checkRuntime(entry: string, given: Context): Promise<Verdict> {
  const { dataDir } = locationsOf(process.env)
  const release = releaseOf(entry)
  // The trial loads the plugins, and a runtime would refuse a connection that names a broken one.
  const context = { ...given, settings: { ...given.settings, plugins: [] } }
  const before = await runtimeStatus(dataDir)
  const reach = reachRuntime(entry, release, async () => context)
  const status = await reach.service
    .list({ scope: 'children', limit: 1 })
    .then(() => runtimeStatus(dataDir))
    .finally(() => reach.close())
  if (!status.running) throw new Error(`It answered and then stopped. runtime.log in ${dataDir} may say why.`)
  const { version, pid, agents, embedded } = status
  if (!before.running || before.pid !== pid)
    return { status: 'ok', message: `Version ${version} started${embedded ? ' embedded' : ''}, and answered.` }
  const message = `Version ${version} answered from process ${pid}, with ${agents} live agent(s).`
  if (version === release.version) return { status: 'ok', message }
  const fix = 'To replace it, run "subagent-mcp runtime stop" once its agents have settled.'
  return { status: 'warning', message: `${message} This command is ${release.version}. ${fix}` }
}
