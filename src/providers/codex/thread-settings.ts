import { existsSync } from 'node:fs'
import { dirname } from 'node:path'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import { isSecretName } from '../../runtime/contract/secrets.ts'
import { policyOf } from '../policy.ts'
import { storedProgram } from '../subprocess/program.ts'

/** Our name among a thread's MCP servers. Not "subagent", which a user may well have given to our stdio server. */
export const OUR_SERVER = 'subagent_runtime'
const OUR_PROFILE = 'subagent-mcp'

/** Its own subagents, what brings servers and commands of its own, and what would outlast a turn. */
const FEATURES_OFF = [
  ...'multi_agent multi_agent_v2 goals memories'.split(' '),
  ...'apps plugins remote_plugin tool_suggest skill_mcp_dependency_install browser_use computer_use'.split(' '),
  // With its endpoint down a turn would otherwise never end.
  'unbounded_connection_retries',
  // A snapshot of the environment, in a file that commands can read.
  'shell_snapshot',
]

/** Under "never" Codex refuses without telling us. This way it asks, is refused at once, and the parent hears of it. */
const ASK_US = {
  granular: {
    sandbox_approval: true,
    rules: false,
    skill_approval: false,
    request_permissions: false,
    mcp_elicitations: false,
  },
}

export interface Surroundings {
  toolServer: { url: string; token: string }
  /** The MCP servers of the user's own configuration. */
  inherited: string[]
  /** A folder that this child alone may write to. */
  temp: string
  briefing: string
  /** For the environment of its commands, so that they can be told from those of other children. */
  mark: Record<string, string>
}

/** The permission profile that must be in force. None where the user left the sandbox to Codex, and still does. */
export function profileOf({ descriptor, sandbox, context }: Launch): string | undefined {
  const consent = context.settings.providers[descriptor.provider]?.sandbox
  if (descriptor.data?.providerManaged === true && consent === 'provider-managed') return undefined
  return sandbox === 'full-access' ? ':danger-full-access' : OUR_PROFILE
}

/** For a start and for every resume alike, since Codex restores neither the sandbox nor the servers. */
export function threadSettings(
  launch: Launch,
  { toolServer, inherited, temp, briefing, mark }: Surroundings,
): JsonObject {
  const { descriptor, sandbox, depth } = launch
  const profile = profileOf(launch)
  const confined = profile === OUR_PROFILE
  const ours = {
    url: toolServer.url,
    http_headers: { Authorization: `Bearer ${toolServer.token}` },
    required: true,
    default_tools_approval_mode: 'approve',
    tool_timeout_sec: 3600,
  }
  return {
    cwd: descriptor.cwd,
    model: descriptor.model,
    developerInstructions: briefing,
    permissions: profile,
    approvalPolicy: confined ? ASK_US : 'never',
    // The alternative is a model that may say yes.
    approvalsReviewer: 'user',
    config: {
      mcp_servers: { ...Object.fromEntries(inherited.map((name) => [name, { enabled: false }])), [OUR_SERVER]: ours },
      features: {
        ...Object.fromEntries(FEATURES_OFF.map((feature) => [feature, false])),
        // The models of its catalog would otherwise have to search for our tools.
        code_mode: { direct_only_tool_namespaces: [`mcp__${OUR_SERVER}`] },
      },
      agents: { enabled: false },
      notify: [],
      // An untrusted project's configuration, hooks and rules are not loaded.
      projects: Object.fromEntries(lineOf(descriptor.cwd).map((folder) => [folder, { trust_level: 'untrusted' }])),
      shell_environment_policy: {
        ignore_default_excludes: false,
        set: {
          ...(confined && { ...blankedKeys(launch), TMPDIR: temp }),
          ...mark,
          SUBAGENT_PARENT_DEPTH: String(depth),
          SUBAGENT_SANDBOX: sandbox,
        },
      },
      ...(confined && {
        permissions: { [OUR_PROFILE]: { filesystem: filesystemOf(launch, temp), network: { enabled: false } } },
        web_search: 'disabled',
      }),
    },
  }
}

/** What was passed for Codex itself. Its own filter knows only names with KEY, SECRET or TOKEN in them. */
function blankedKeys({ descriptor, context }: Launch): Record<string, string> {
  const { passEnv, env = {} } = storedProgram(descriptor, context)
  return Object.fromEntries([...passEnv, ...Object.keys(env).filter(isSecretName)].map((name) => [name, '']))
}

function lineOf(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...lineOf(dirname(folder))]
}

/** Our path policy in Codex's terms, in which the most specific path decides. */
function filesystemOf({ descriptor: { cwd }, sandbox, context }: Launch, temp: string): Record<string, string> {
  const policy = policyOf({ cwd, sandbox, context })
  const all = (access: string, paths: string[]): [string, string][] => paths.map((path) => [path, access])
  const writable = (policy.writeRoots ?? []).filter((root) => policy.write(root).why === undefined)
  // Codex stands a placeholder in the real directory for a missing path, which parallel commands take from each other.
  const present = (paths: string[]): string[] => paths.filter((path) => existsSync(path))
  // Commands have a process table of their own.
  const unreadable = policy.unreadable.filter((path) => path !== '/proc')
  return Object.fromEntries([
    ...all('read', [':root', ...policy.exempt]),
    ...all('write', [...writable, temp]),
    ...all('read', present(writable.length > 0 ? policy.protectedPaths() : [])),
    ...all('deny', present(unreadable)),
  ])
}
