// Configures DeepSeek Harness for a child through a patch file: our tools on; its own subagents and the user's MCP
// servers off.

import { existsSync, readFileSync, realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, isAbsolute, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { parse } from 'yaml'
import * as z from 'zod'
import { homeOf } from '../../runtime/util/paths.ts'
import type { Command } from '../subprocess/program.ts'

export const TOOL_SERVER_NAME = 'sub'
const MCP_CLIENT = '@deepseek-ai/dsh-mcp-client'
const BRIDGE = '@deepseek-ai/dsh-sdk-jsonrpc-server'

/**
 * The plugins to turn off: its own subagents, those that would start turns or wait for a person, and the extra model
 * request for a title.
 */
const DISABLED = [
  'tool-subagent tool-subagent-fork tool-subagent-control tool-subagent-list-agents tool-subagent-report',
  'tool-workflow tool-ralph tool-goal goal-round-driver tool-schedule plan-mode tool-ask-user session-title-llm',
].flatMap((group) => group.split(' '))

export interface Profile {
  /** True for a version without an `sdk` profile. We then build one from `headless` and the JSON-RPC bridge plugin. */
  bridged: boolean
  ourTools?: { url: string; token: string }
}

const patches = z.array(z.object({ insert: z.array(z.unknown()).default([]) })).catch([])
const mcpRow = z.object({ id: z.string(), name: z.literal(MCP_CLIENT) })

/** The ids of the MCP servers that the user's own patches add. */
function inheritedServers(env: Command['env'], profile: string): string[] {
  const home = env.DSH_HOME || join(homeOf(env), '.dsh')
  return [home, join(home, 'profiles', profile)]
    .map((folder) => join(folder, 'cordis.patch.yml'))
    .filter((file) => existsSync(file))
    .flatMap((file) => patches.parse(parse(readFileSync(file, 'utf8'), { logLevel: 'silent' })))
    .flatMap(({ insert }) => insert.flatMap((row) => mcpRow.safeParse(row).data?.id ?? []))
}

/** The bridge is installed beside the harness, which is the command or, under `node`, one of its arguments. */
function findBridge({ path, args }: Command): string {
  const files = [...args, path].filter((file) => isAbsolute(file) && existsSync(file))
  for (const file of files) {
    const folders = createRequire(realpathSync(file)).resolve.paths(BRIDGE) ?? []
    const entry = folders.map((folder) => join(folder, BRIDGE, 'lib/index.js')).find((each) => existsSync(each))
    if (entry) return entry
  }
  throw new Error(`It has no "sdk" profile. Update it, or install ${BRIDGE} beside it (${dirname(path)}).`)
}

/**
 * The source of a plugin that loads the bridge last. The bridge would otherwise answer before the other plugins are up,
 * and the first request would lack our tools.
 */
function delayedBridgeSource(entry: string): string {
  return `import * as bridge from ${JSON.stringify(pathToFileURL(entry).href)}
export const inject = ['loader']
export function apply(ctx) {
  ctx.loader.await().then(() => ctx.plugin(bridge, {}), () => {})
}
`
}

/** The arguments that start its SDK runtime with our patch. The user's own profiles are not edited. */
export function profileArguments(
  command: Command,
  { bridged, ourTools }: Profile,
  write: (name: string, text: string) => string,
): string[] {
  const plugins: object[] = []
  if (ourTools) {
    const { url, token } = ourTools
    const connection = { transport: 'streamable-http', url, headers: { Authorization: `Bearer ${token}` } }
    const config = {
      serverName: TOOL_SERVER_NAME,
      ...connection,
      toolCallTimeoutMs: 3_600_000,
      failOnStartupError: true,
    }
    plugins.push({ id: 'subagent-mcp-tools', name: MCP_CLIENT, config })
  }
  if (bridged) {
    const name = pathToFileURL(write('bridge.mjs', delayedBridgeSource(findBridge(command)))).href
    plugins.push({ id: 'subagent-mcp-bridge', name })
  }
  const words = command.args.flatMap((arg) => arg.split(/(?<=^--profile)=/))
  const chosen = words.find((_, at) => words[at - 1] === '--profile')
  const profile = chosen ?? (bridged ? 'headless' : 'sdk')
  const disabled = [
    ...DISABLED,
    ...inheritedServers(command.env, profile),
    ...(bridged ? ['headless-startup', 'headless-runner'] : []),
  ]
  // JSON is YAML.
  const patch = JSON.stringify([...disabled.map((id) => ({ id, disabled: true })), { insert: plugins }])
  return [...(chosen ? [] : ['--profile', profile]), '--patch', write('patch.yml', patch)]
}
