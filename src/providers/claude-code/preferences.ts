// The parts of the user's Claude Code settings that choose a model, and those that the login needs.

import * as z from 'zod'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { shellQuote } from '../../runtime/util/text.ts'
import type { Program } from '../subprocess/program.ts'
import { readUserFile, type SettingsFile } from './settings-files.ts'

const level = z.enum(['low', 'medium', 'high', 'xhigh'])
const efforts = { effortLevel: level.optional(), maxEffortLevel: z.enum([...level.options, 'max']).optional() }
const names = z.array(z.string())

// One wrong value would make Claude Code drop all the settings that we give it, so each is checked.
const FROM_ANY_FILE: Record<string, z.ZodType> = {
  model: z.string().min(1),
  ...efforts,
  modelSettings: z.record(z.string(), z.object(efforts)),
  alwaysThinkingEnabled: z.boolean(),
}
const HELPERS = 'apiKeyHelper customHeadersHelper proxyAuthHelper awsCredentialExport awsAuthRefresh gcpAuthRefresh'
const FROM_THE_USER: Record<string, z.ZodType> = {
  ...FROM_ANY_FILE,
  fallbackModel: names,
  availableModels: names,
  modelOverrides: z.record(z.string(), z.string()),
  forceLoginMethod: z.enum(['claudeai', 'console', 'gateway']),
  forceLoginOrgUUID: z.union([z.string(), names]),
  skipWebFetchPreflight: z.boolean(),
}

/** Which service answers, how it is reached and paid, on which model, and what is sent to Anthropic besides. */
const KEPT_VARIABLES = new RegExp(
  `^(${[
    '(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|VERTEX)_\\w+|CLOUD_ML_REGION',
    'CLAUDE_CODE_(USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\\w+)|SKIP_\\w+_AUTH|CLIENT_\\w+|CERT_STORE)',
    'CLAUDE_CODE_(OAUTH_TOKEN|API_KEY_HELPER_TTL_MS|EFFORT_LEVEL|MAX_(OUTPUT|CONTEXT)_TOKENS|MAX_RETRIES)',
    'CLAUDE_CODE_DISABLE_(NONESSENTIAL_TRAFFIC|EXPERIMENTAL_BETAS|1M_CONTEXT|ADAPTIVE_THINKING)',
    'DISABLE_(TELEMETRY|ERROR_REPORTING|PROMPT_CACHING\\w*)|API_TIMEOUT_MS|MAX_THINKING_TOKENS',
    '(HTTPS?|NO)_PROXY|(https?|no)_proxy|NODE_EXTRA_CA_CERTS',
  ].join('|')})$`,
)

const variables = z.record(z.string(), z.coerce.string()).catch({})

export interface Preferences {
  /** For Claude Code. */
  settings: JsonObject
  notes: string[]
}

export function preferencesOf(files: SettingsFile[], { env }: Context): Preferences {
  // A helper runs outside the sandbox, so it must not start in a folder that a child can write to.
  const enterHome = process.platform === 'win32' ? '' : `cd ${shellQuote(homeOf(env))} || exit; `
  const helper = z.string().transform((command) => (command.trim() ? enterHome + command : undefined))
  const schemas = {
    user: { ...FROM_THE_USER, ...Object.fromEntries(HELPERS.split(' ').map((name) => [name, helper])) },
    project: FROM_ANY_FILE,
    managed: {},
  }
  const settings: JsonObject = {}
  const notes: string[] = []
  for (const { kind, path, content } of files) {
    for (const [name, schema] of Object.entries<z.ZodType>(schemas[kind])) {
      if (content[name] === undefined || content[name] === null) continue
      const { success, data } = schema.safeParse(content[name])
      if (success) settings[name] = data
      else notes.push(`It ran without "${name}" of ${path}, whose value is not one that we know.`)
    }
  }
  return { settings, notes }
}

/** The later files win. */
export function variablesIn(files: SettingsFile[]): Record<string, string> {
  return Object.fromEntries(files.flatMap(({ content }) => Object.entries(variables.parse(content.env))))
}

/** Adds the login's variables from the user's own settings. The provider's `env` wins. */
export function withLogin(program: Program, context: Context): Program {
  const kept = Object.entries(variablesIn(readUserFile(context))).filter(([name]) => KEPT_VARIABLES.test(name))
  return { ...program, env: { ...Object.fromEntries(kept), ...program.env } }
}
