// The form of the Claude Desktop extension. Its user may have no terminal, so a fix names a field of it where it can.

import { type Environment, variable } from '../util/environment.ts'

export const EXTENSION_NAME = 'Subagents'
/** The manifest sets it. */
export const EXTENSION_VARIABLE = 'SUBAGENT_EXTENSION'

/** By the key under which Claude Desktop stores the answer. `scripts/mcpb-manifest.js` adds the types and descriptions. */
export const FORM = {
  folder: { variable: 'SUBAGENT_WORKSPACE', title: 'Folder' },
  model: { variable: 'SUBAGENT_MODEL', title: 'Model' },
  key: { variable: 'SUBAGENT_MODEL_KEY', title: 'API key' },
  base_url: { variable: 'SUBAGENT_MODEL_URL', title: 'Base URL' },
  provider: { variable: 'SUBAGENT_PROVIDER', title: 'Program' },
  domains: { variable: 'SUBAGENT_ALLOWED_DOMAINS', title: 'Websites' },
  approvals: { variable: 'SUBAGENT_ASK', title: 'Ask me for more access' },
  windows_commands: { variable: 'SUBAGENT_WINDOWS_COMMANDS', title: 'Run commands on Windows' },
  settings: { variable: 'SUBAGENT_SETTINGS', title: 'More settings' },
  sdk_registry: { variable: 'SUBAGENT_SDK_REGISTRY', title: "Download Claude Code's SDK from" },
  // Not SUBAGENT_DATA_DIR itself, which an empty field would take from a user who has set it for all programs.
  data_folder: { variable: 'SUBAGENT_DATA_FOLDER', title: 'Data folder (SUBAGENT_DATA_DIR)' },
} as const
export type Field = keyof typeof FORM

/** A `Context` is one. */
interface Configured {
  env: Environment
  settingsFile: string
}

export function isExtension(env: Environment): boolean {
  return variable(env, EXTENSION_VARIABLE) !== undefined
}

export function answerTo(env: Environment, field: Field): string | undefined {
  return variable(env, FORM[field].variable)
}

/** Where the user sets this field. Undefined outside the extension. */
export function inForm(env: Environment, field: Field): string | undefined {
  if (!isExtension(env)) return undefined
  return `"${FORM[field].title}" (Claude Desktop: Settings > Extensions > ${EXTENSION_NAME})`
}

/** The field, or else its variable. */
export function fieldOrVariable(env: Environment, field: Field): string {
  return inForm(env, field) ?? FORM[field].variable
}

/** Where the user adds or overrides a setting. One that must be removed may be in the file, so that fix names the file. */
export function settingsPlace({ env, settingsFile }: Configured): string {
  const field = inForm(env, 'settings')
  return field ? `the JSON of ${field}` : settingsFile
}

/** Where the user allows a domain. */
export function domainsPlace({ env, settingsFile }: Configured): string {
  return inForm(env, 'domains') ?? `allowedDomains in ${settingsFile}`
}

/** A sentence to follow a fix that needs a terminal, such as a program's login. Empty outside the extension. */
export function orWithoutTerminal(env: Environment): string {
  const field = inForm(env, 'model')
  return field
    ? ` With no terminal, set ${field} and its API key, or another "${FORM.provider.title}", and start a new agent.`
    : ''
}

/** For a server's own variables, before anything reads them. Claude Desktop may pass an empty field as its placeholder. */
export function takeAnswers(env: Record<string, string | undefined>): void {
  for (const [name, value = ''] of Object.entries(env)) if (/^\$\{user_config\.\w+\}$/.test(value)) delete env[name]
  const dataDir = answerTo(env, 'data_folder')
  if (dataDir !== undefined) env.SUBAGENT_DATA_DIR = dataDir
  // Inherited, it would outrank the SUBAGENT_DATA_DIR that a child's command gives to a server of its own.
  delete env[FORM.data_folder.variable]
}
