import { locationsOf } from '../../config/locations.ts'
import { runtimeStatus } from '../../daemon/control.ts'
import { releaseOf } from '../../daemon/entry.ts'
import type { Service } from '../../runtime/contract/api.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { keepBuild } from '../../runtime/util/kept-build.ts'
import { connectToRuntime } from '../runtime-connection.ts'
import type { CheckResult } from './check.ts'

async function requestsNote(service: Service): Promise<string> {
  // An older runtime has no such call, and no requests.
  const { requests } = await service.approvals({ everywhere: true }).catch(() => ({ requests: [] }))
  if (requests.length === 0) return ''
  return ` ${requests.length} request(s) for access wait for your answer: "subagent-mcp approvals" lists them.`
}

/** Connects as any command does, so a shared runtime that this starts exits by itself when idle. */
export async function checkRuntime(entryPoint: string, given: Context, isForHost = false): Promise<CheckResult> {
  const { dataDir } = locationsOf(process.env)
  const release = releaseOf(entryPoint)
  // Plugins are checked in the scratch runtime. The real one would refuse a connection that names a broken one.
  const context = { ...given, settings: { ...given.settings, plugins: [] } }
  const before = await runtimeStatus(dataDir)
  const runtime = connectToRuntime(release, async () => context)
  const [status, open] = await runtime.service
    .list({ scope: 'children', limit: 1 })
    .then(() => Promise.all([runtimeStatus(dataDir), isForHost ? '' : requestsNote(runtime.service)]))
    .finally(() => runtime.close())
  if (!status.running) throw new Error(`It answered and then stopped. runtime.log in ${dataDir} may say why.`)
  const { version, pid, agents, embedded } = status
  const { problem } = keepBuild(dataDir)
  if (problem !== undefined) {
    const cause = `this build could not be copied to the data directory (${problem})`
    return {
      status: 'warning',
      message: `Version ${version} answered, but ${cause}. An upgrade would break the tools of running agents.${open}`,
    }
  }
  if (!before.running || before.pid !== pid)
    return { status: 'ok', message: `Version ${version} started${embedded ? ' embedded' : ''}, and answered.${open}` }
  const message = `Version ${version} answered from process ${pid}, with ${agents} live agent(s).${open}`
  if (version === release.version) return { status: 'ok', message }
  if (isForHost) return { status: 'info', message: `${message} This server is ${release.version}.` }
  const fix = 'To replace it, run "subagent-mcp runtime stop" once its agents have settled.'
  return { status: 'warning', message: `${message} This command is ${release.version}. ${fix}` }
}
