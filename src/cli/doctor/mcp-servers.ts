import { Connection } from '../../providers/in-process/mcp/connection.ts'
import { type Server, serversOf } from '../../providers/in-process/mcp/servers.ts'
import { causeOf } from '../../providers/in-process/mcp/tools.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type CheckLimits, type Finding, failureOf, runCheck } from './check.ts'

async function checkServer(limits: CheckLimits, server: Server, context: Context): Promise<Finding> {
  const check = `mcpServers.${server.name}`
  const fix = `Correct or remove ${check} in ${context.settingsFile}`
  let connection: Connection | undefined
  const finding = await runCheck(limits, { check, timeoutFix: fix }, async () => {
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
  const valid: Context['settings']['mcpServers'] = {}
  const checks = Object.entries(context.settings.mcpServers).map(async ([name, entry]): Promise<Finding> => {
    const check = `mcpServers.${name}`
    try {
      // Validate each entry together with the valid ones before it: a bad one then hides no other, and name clashes show.
      const mcpServers = { ...valid, [name]: entry }
      const servers = serversOf({ ...context, settings: { ...context.settings, mcpServers } })
      const server = servers.find((each) => each.name === name)
      valid[name] = entry
      return server ? checkServer(limits, server, context) : { check, status: 'info', message: 'It is disabled.' }
    } catch (error) {
      return { check, ...failureOf(error) }
    }
  })
  return Promise.all(checks)
}
