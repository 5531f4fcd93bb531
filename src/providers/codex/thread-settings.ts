// The settings of a child's Codex thread: our tools, our sandbox, and the features of Codex that are turned off.

import { join } from 'node:path'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import { isSecretName } from '../../runtime/contract/secrets.ts'
import { MAX_TIMER_MS } from '../../runtime/util/in-time.ts'
import { withAncestors } from '../../runtime/util/paths.ts'
import { commandEnvironment } from '../command-environment.ts'
import { startupFiles } from '../startup-files.ts'
import { storedProgram } from '../subprocess/program.ts'
import { deniedFoldersOf } from './deny-rules.ts'
import { filesystemOf, scopeOf } from './filesystem.ts'
import { reportToolOf } from './questions.ts'
import type { UserConfig } from './user-config.ts'

/**
 * The name under which Codex knows our MCP server. Not "subagent", which the user may already have given to our stdio
 * server.
 */
export const TOOL_SERVER_NAME = 'subagent_runtime'
const OUR_PROFILE = 'subagent-mcp'

/**
 * Codex's own subagents, the features that bring their own servers and commands, and those that would outlast a turn.
 */
const FEATURES_OFF = [
  ...'multi_agent multi_agent_v2 goals memories'.split(' '),
  ...'apps plugins remote_plugin tool_suggest skill_mcp_dependency_install browser_use computer_use'.split(' '),
  // With this on, a turn never ends while the model's endpoint is down.
  'unbounded_connection_retries',
  // This saves the environment, secrets included, in a file that commands can read.
  'shell_snapshot',
]

/**
 * With the policy "never", Codex refuses without telling us. With this one it asks, and we refuse and tell the parent, or
 * pass the request up.
 */
function approvalPolicyOf({ context }: Launch): JsonObject {
  const request_permissions = context.settings.approvals === 'ask'
  return {
    granular: {
      sandbox_approval: true,
      rules: false,
      skill_approval: false,
      request_permissions,
      mcp_elicitations: false,
    },
  }
}

export interface ThreadInputs {
  toolServer: { url: string; token: string }
  userConfig: UserConfig
  /** A folder that this child alone may write to. */
  tempFolder: string
  /** From `commandVariables`. */
  variables: Record<string, string>
  instructions: string
  /** The watcher's marker for the environment of its commands, which tells them from those of other children. */
  marker: Record<string, string>
}

/** The child was started as provider-managed, and the settings still allow that. */
export function isProviderManaged({ descriptor, context }: Launch): boolean {
  const consent = context.settings.providers[descriptor.provider]?.sandbox
  return descriptor.data?.providerManaged === true && consent === 'provider-managed'
}

export function isConfined(launch: Launch): boolean {
  return launch.sandbox !== 'full-access' && !isProviderManaged(launch)
}

/** The permission profile that must be in force. */
export function profileOf(launch: Launch, { deniedPaths }: UserConfig): string | undefined {
  if (isProviderManaged(launch)) return undefined
  return isConfined(launch) || Object.keys(deniedPaths).length > 0 ? OUR_PROFILE : ':danger-full-access'
}

/**
 * Writes into the new `tempFolder`. Codex starts its sandbox with the variables of the command, and looks for `bwrap` on
 * that PATH, so the PATH is changed by the command's shell.
 */
export function commandVariables(launch: Launch, tempFolder: string): Record<string, string> {
  const { descriptor, sandbox, context } = launch
  const environment = commandEnvironment(
    { cwd: descriptor.cwd, sandbox, context },
    isConfined(launch) ? tempFolder : undefined,
  )
  const env = { ...context.env, ...storedProgram(descriptor, context).env }
  return {
    ...environment.variables(),
    ...startupFiles(environment.script(), { folder: join(tempFolder, 'startup'), env }),
  }
}

/** Sent on every resume as well as at the start, because Codex restores neither the sandbox nor the MCP servers. */
export async function threadSettings(
  launch: Launch,
  { toolServer, userConfig, tempFolder, variables, instructions, marker }: ThreadInputs,
): Promise<JsonObject> {
  const { descriptor, sandbox, depth } = launch
  const { userServers, developerInstructions, deniedPaths } = userConfig
  const profile = profileOf(launch, userConfig)
  const confined = isConfined(launch)
  const denied = deniedFoldersOf(deniedPaths, scopeOf(launch))
  const ours = confined ? await filesystemOf(launch, tempFolder, denied) : { ':root': 'write' }
  const filesystem = { ...ours, ...deniedPaths }
  const ourServer = {
    url: toolServer.url,
    http_headers: { Authorization: `Bearer ${toolServer.token}` },
    required: true,
    default_tools_approval_mode: 'approve',
    // A question or a request for access waits for as long as its answer takes.
    tool_timeout_sec: Math.floor(MAX_TIMER_MS / 1000),
  }
  return {
    cwd: descriptor.cwd,
    model: descriptor.model,
    developerInstructions: [developerInstructions, instructions].filter(Boolean).join('\n\n'),
    permissions: profile,
    approvalPolicy: confined ? approvalPolicyOf(launch) : 'never',
    // The other choice is a reviewing model, which might approve.
    approvalsReviewer: 'user',
    config: {
      mcp_servers: {
        ...Object.fromEntries(userServers.map((name) => [name, { enabled: false }])),
        [TOOL_SERVER_NAME]: ourServer,
      },
      features: {
        ...Object.fromEntries(FEATURES_OFF.map((feature) => [feature, false])),
        // Without this, Codex offers some models its waiting question tool, and then refuses the call.
        default_mode_request_user_input: reportToolOf(launch) !== undefined,
        // Without this, the models in Codex's catalog would have to search for our tools.
        code_mode: { direct_only_tool_namespaces: [`mcp__${TOOL_SERVER_NAME}`] },
      },
      agents: { enabled: false },
      notify: [],
      // An untrusted project's configuration, hooks and rules are not loaded.
      projects: Object.fromEntries(
        withAncestors(descriptor.cwd).map((folder) => [folder, { trust_level: 'untrusted' }]),
      ),
      shell_environment_policy: {
        ignore_default_excludes: false,
        set: {
          ...(confined && blankedKeys(launch)),
          ...variables,
          ...marker,
          SUBAGENT_PARENT_DEPTH: String(depth),
          SUBAGENT_SANDBOX: sandbox,
        },
      },
      ...(profile === OUR_PROFILE && {
        permissions: { [OUR_PROFILE]: { filesystem, network: { enabled: !confined } } },
      }),
      ...(confined && { web_search: 'disabled' }),
    },
  }
}

/**
 * Hides from commands the variables that were passed for Codex itself. Its own filter catches only names with KEY,
 * SECRET or TOKEN in them.
 */
function blankedKeys({ descriptor, context }: Launch): Record<string, string> {
  const { passEnv, env = {} } = storedProgram(descriptor, context)
  return Object.fromEntries([...passEnv, ...Object.keys(env).filter(isSecretName)].map((name) => [name, '']))
}
