// Configures DeepSeek Harness for a child through a patch file: our tools on; its own subagents and the user's MCP
// servers off.

import { existsSync, readFileSync, realpathSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, isAbsolute, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { parse } from 'yaml'
import * as z from 'zod'
import { MAX_TIMER_MS } from '../../runtime/util/in-time.ts'
import type { Command } from '../subprocess/program.ts'
import { dshHome } from './model.ts'
import { delayedBridgeSource, describeSource, effortSource, IMAGES_SOURCE } from './plugins.ts'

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
  /** The levels of effort to ask for, of which the first that the model has is used. */
  levels?: string[]
  /** A model of which it is to say what it knows. */
  describe?: string
  ourTools?: { url: string; token: string }
}

const patches = z.array(z.object({ insert: z.array(z.unknown()).default([]) })).catch([])
const mcpRow = z.object({ id: z.string(), name: z.literal(MCP_CLIENT) })

/** The ids of the MCP servers that the user's own patches add. */
function inheritedServers(env: Command['env'], profile: string): string[] {
  const home = dshHome(env)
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

/** The arguments that start its SDK runtime with our patch. The user's own profiles are not edited. */
export function profileArguments(
  command: Command,
  { bridged, levels, describe, ourTools }: Profile,
  write: (name: string, text: string) => string,
): string[] {
  const plugins: object[] = []
  if (ourTools) {
    const { url, token } = ourTools
    const connection = { transport: 'streamable-http', url, headers: { Authorization: `Bearer ${token}` } }
    const config = {
      serverName: TOOL_SERVER_NAME,
      ...connection,
      // A question waits for as long as the parent takes.
      toolCallTimeoutMs: MAX_TIMER_MS,
      failOnStartupError: true,
    }
    plugins.push({ id: 'subagent-mcp-tools', name: MCP_CLIENT, config })
  }
  const addOurs = (name: string, source: string): void =>
    void plugins.push({ id: `subagent-mcp-${name}`, name: pathToFileURL(write(`${name}.mjs`, source)).href })
  addOurs('images', IMAGES_SOURCE)
  if (levels) addOurs('effort', effortSource(levels))
  if (describe !== undefined) addOurs('describe', describeSource(describe))
  if (bridged) addOurs('bridge', delayedBridgeSource(findBridge(command)))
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
