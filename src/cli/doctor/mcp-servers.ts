import { Connection } from '../../providers/in-process/mcp/connection.ts'
import { type BrokenServer, type Server, serversOf } from '../../providers/in-process/mcp/servers.ts'
import { causeOf } from '../../providers/in-process/mcp/tools.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type CheckLimits, type Finding, runCheck } from './check.ts'

async function checkServer(limits: CheckLimits, server: Server | BrokenServer, context: Context): Promise<Finding> {
  const check = `mcpServers.${server.name}`
  const fix = `Correct or remove ${check} in ${context.settingsFile}`
  let connection: Connection | undefined
  const finding = await runCheck(limits, { check, timeoutFix: fix }, async () => {
    if ('problem' in server) throw new Error(`Children would work without it: ${server.problem}. ${fix}.`)
    try {
      connection = new Connection(server.address, context)
      return { status: 'ok', message: `It offers ${(await connection.listTools()).length} tool(s).` }
    } catch (error) {
      throw new Error(`Children would work without it: ${causeOf(error, server)}. ${fix}.`)
    }
  })
  await connection?.close('it was only checked')
  return finding
}

export function checkMcpServers(limits: CheckLimits, context: Context): Promise<Finding[]> {
  const servers = serversOf(context)
  const checks = Object.keys(context.settings.mcpServers).map(async (name): Promise<Finding> => {
    const server = servers.find((each) => each.name === name)
    return server
      ? checkServer(limits, server, context)
      : { check: `mcpServers.${name}`, status: 'info', message: 'It is disabled.' }
  })
  return Promise.all(checks)
}
