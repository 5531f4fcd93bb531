import * as z from 'zod'
import { prices } from './cost.ts'
import { endpoint } from './endpoint-settings.ts'
import { settingsPlace } from './extension-form.ts'
import { mcpServer } from './mcp-server-settings.ts'
import { count, environment, MAX_SECONDS, name, names, seconds, variableName } from './setting-values.ts'

/** From the narrowest to the widest. */
export const sandbox = z.enum(['read-only', 'workspace-write', 'full-access'])
export type Sandbox = z.infer<typeof sandbox>

export const mode = z.enum(['continuable', 'one-shot'])
export type Mode = z.infer<typeof mode>

/** How hard a model reasons. */
export const effort = z.enum(['low', 'medium', 'high', 'max'])
export type Effort = z.infer<typeof effort>

const limits = z.strictObject({
  maxDepth: z.int().nonnegative().default(3),
  maxConcurrent: count.default(16),
  maxExternal: count.default(8),
  maxAgentsPerTree: count.default(64),
  maxWorkflowAgents: count.default(1000),
  maxTokensPerTree: count.default(20_000_000),
  maxStepsPerTurn: count.default(200),
  maxTurnSeconds: seconds.default(3600),
  maxSilentSeconds: seconds.default(600),
  maxOutageSeconds: z.number().nonnegative().max(MAX_SECONDS).default(900),
  /** In US dollars. */
  maxCostPerDay: z.number().nonnegative().nullable().default(null),
  maxCheckRounds: z.int().nonnegative().default(3),
  resultChars: z.int().min(1000).default(24_000),
  waitSeconds: seconds.optional(),
})
export type Limits = z.infer<typeof limits>

const namedAgent = z.strictObject({
  description: z.string().default(''),
  provider: name.optional(),
  model: name.optional(),
  effort: effort.optional(),
  persona: z.string().optional(),
  tools: names.optional(),
  denyTools: names.optional(),
  sandbox: sandbox.optional(),
  maxDepth: z.union([z.int().nonnegative(), z.literal('provider-managed')]).optional(),
  mode: mode.optional(),
  toolName: z
    .string()
    .regex(/^[A-Za-z][\w-]{0,47}$/, 'use up to 48 letters, digits, _ and -, starting with a letter')
    .optional(),
})
export type NamedAgent = z.infer<typeof namedAgent>

/** A named agent, from the settings or from an agent file. */
export interface AgentDefinition extends NamedAgent {
  /** A file's model, written for another program: used only where the provider knows it. */
  preferredModel?: string
  /** Takes the place of the setting. An agent file has none, since a repository may only narrow rights. */
  defaultSandbox?: Sandbox
  skills?: string[]
  maxSteps?: number
  worktree?: boolean
  /** What its results must say, such as the parts of its file that are not run. */
  notes?: string[]
}

const provider = z.strictObject({
  /** May be left out for a built-in name, to change only some of its fields. */
  driver: z.enum(['codex', 'claude-code', 'acp', 'dsh-sdk']).optional(),
  description: z.string().optional(),
  command: name.optional(),
  args: z.array(z.string()).optional(),
  /** May hold secrets: never logged. */
  env: environment.optional(),
  passEnv: z.array(variableName).optional(),
  model: name.optional(),
  prices: prices.optional(),
  /** The user's consent to a back end that cannot enforce our sandbox. */
  sandbox: z.enum(['provider-managed']).optional(),
})
export type ProviderSettings = z.infer<typeof provider>

const worktree = z.strictObject({
  /** A command that runs in each new worktree, in its child's sandbox. */
  setup: z.string().regex(/\S/, 'give a command, or leave it out').optional(),
  /** Untracked files to copy into each new worktree, as patterns of a `.gitignore`. */
  copy: names.default([]),
})

export const settings = z.strictObject({
  provider: name.optional(),
  model: name.optional(),
  fallbackModels: names.default([]),
  /** The most that a child may have. */
  sandbox: sandbox.default('workspace-write'),
  /** What a call gets that names none, where that is less. */
  defaultSandbox: sandbox.optional(),
  /** The user's consent that a child which may write runs commands on Windows, where no sandbox holds them. */
  windowsCommands: z.boolean().optional(),
  allowedRoots: names.default([]),
  writableRoots: names.default([]),
  allowedDomains: z
    .array(name.regex(/^[^\s/@]+$/, 'give a host such as example.com or *.example.com, not a URL'))
    .default([]),
  /** Whether a sandboxed child may ask the user for one more folder or domain. */
  approvals: z.enum(['never', 'ask']).default('never'),
  /** Where a host's conversation may go when it is forked. */
  forkHost: z.enum(['never', 'same-vendor', 'any']).default('same-vendor'),
  reportDelivery: z.enum(['wakeup', 'quiet']).default('wakeup'),
  worktree: worktree.prefault({}),
  limits: limits.prefault({}),
  endpoints: z.record(name, endpoint).default({}),
  providers: z.record(name, provider).default({}),
  mcpServers: z.record(name, mcpServer).default({}),
  agents: z.record(name, namedAgent).default({}),
  plugins: names.default([]),
})
export type Settings = z.infer<typeof settings>

const workspaceFolder = z
  .string()
  .regex(/^\s*(~\s*$|(~|[a-z]:)?[\\/])/i, 'give the whole path of a folder, such as ~/code/shop')
  .refine((path) => !path.includes('*'), 'give a folder with no *: an entry covers everything below it')

/** The settings as the user writes them. `workspaces` is applied before a runtime gets them. */
export const writtenSettings = settings.extend({ workspaces: z.record(workspaceFolder, settings).optional() })
export type WrittenSettings = z.infer<typeof writtenSettings>
export type SettingsInput = z.input<typeof writtenSettings>

/**
 * What the system lets a server do. Two with the same `exact` can do the same. `lasting` is coarser, and the same for a
 * host after a reboot.
 */
const processRights = z.object({ exact: name, lasting: name })
export type ProcessRights = z.infer<typeof processRights>

/** What a connection brings. The runtime has no workspace, environment or settings of its own. */
export const context = z.object({
  /** Names one server process across reconnections. */
  server: name,
  /** The process that started that server. */
  hostPid: z.int().optional(),
  processRights: processRights.optional(),
  /** A real path. */
  workspace: name,
  dataDir: name,
  /** Holds secrets: never logged. On Windows its names are in capitals. */
  env: environment,
  settings,
  settingsFile: name,
  /** Above 0 when this server was started from inside a child. */
  depth: z.int().nonnegative(),
  /**
   * What it does about work whose server is gone. A `server` resumes it on connecting, and any other only when it waits.
   * A `command` that cannot resume it leaves it to the host, and any other has it settled.
   */
  role: z.enum(['server', 'command']).optional(),
  /** What results must say about this connection. */
  notes: z.array(z.string()),
})
export type Context = z.infer<typeof context>

export function describeLimit(name: keyof Limits, given: Context): string {
  return `limits.${name} (${given.settings.limits[name]}) in ${settingsPlace(given)}`
}

export function isWider(a: Sandbox, b: Sandbox): boolean {
  return sandbox.options.indexOf(a) > sandbox.options.indexOf(b)
}

export function defaultSandboxOf({ sandbox: most, defaultSandbox = most }: Settings): Sandbox {
  return narrower(most, defaultSandbox)
}

export function narrower(a: Sandbox, b: Sandbox): Sandbox {
  return isWider(a, b) ? b : a
}
