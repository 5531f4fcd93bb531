// The ACP dialect of opencode.

import { hash, randomBytes } from 'node:crypto'
import { existsSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'jsonc-parser'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { type Dialect, TOOL_SERVER_NAME } from './dialect.ts'
import { configureApi } from './opencode-api.ts'
import { type AgentSettings, type PermissionRule, readUserConfig } from './opencode-config.ts'
import { OPENCODE_AGENT, staysIn } from './opencode-fork.ts'
import { opencodeVendor } from './opencode-vendor.ts'
import { configFolders, fileMatches } from './repository.ts'

const AGENT = 'subagent-mcp'
const DISABLE_PROJECT_CONFIG = 'OPENCODE_DISABLE_PROJECT_CONFIG'

/**
 * Rules that the user's configuration cannot change: our tools are allowed; its own subagents, and the tools that wait
 * for a person, are not.
 */
const FIXED_RULES: Record<string, PermissionRule> = {
  task: 'deny',
  question: 'deny',
  plan_enter: 'deny',
  plan_exit: 'deny',
  [`${TOOL_SERVER_NAME}_*`]: 'allow',
}

function unattendedEnv(): Record<string, string> {
  return {
    [DISABLE_PROJECT_CONFIG]: '1',
    OPENCODE_DISABLE_AUTOUPDATE: '1',
    // opencode also serves its whole API on a loopback port. Without a password, any local process could use it.
    OPENCODE_SERVER_PASSWORD: randomBytes(24).toString('hex'),
  }
}

function trustsProjects(providerEnv: Record<string, string>): boolean {
  return /^(0|false)$/.test(providerEnv[DISABLE_PROJECT_CONFIG] ?? '')
}

/** What the user denies stays denied, and for everything else opencode must ask us. The last rule that matches wins. */
function permissionsFrom(configs: AgentSettings[]): Record<string, PermissionRule> {
  const askUnlessDenied = (setting: PermissionRule): PermissionRule => {
    if (typeof setting === 'string') return setting === 'deny' ? 'deny' : 'ask'
    return Object.fromEntries(Object.entries(setting).map(([glob, each]) => [glob, each === 'deny' ? 'deny' : 'ask']))
  }
  const userRules = configs.flatMap(({ tools = {}, permission = {} }) => [
    ...Object.keys(tools).flatMap((name): [string, PermissionRule][] =>
      tools[name] === false ? [[/^(write|patch)$/.test(name) ? 'edit' : name, 'deny']] : [],
    ),
    ...Object.entries(typeof permission === 'string' ? { '*': permission } : permission),
  ])
  const merged = new Map<string, PermissionRule>()
  for (const [name, later] of userRules.filter(([name]) => !Object.hasOwn(FIXED_RULES, name))) {
    // A later file adds to the patterns of an earlier one.
    const earlier = merged.get(name)
    merged.set(
      name,
      askUnlessDenied(typeof earlier === 'object' && typeof later === 'object' ? { ...earlier, ...later } : later),
    )
  }
  return { '*': 'ask', ...Object.fromEntries(merged), ...FIXED_RULES }
}

const pluginList = z.array(z.unknown()).min(1)
const withPlugins = z.union([z.object({ plugin: pluginList }), z.object({ plugins: pluginList })])

const configFilesIn = (folder: string): string[] =>
  [folder, join(folder, '.opencode')].flatMap((each) => [join(each, 'opencode.json'), join(each, 'opencode.jsonc')])

/** The first plugin folder, or configuration that names a plugin, from `cwd` up to the top of its repository. */
function repositoryPlugin(cwd: string, env: Record<string, string>): string | undefined {
  for (const folder of configFolders(cwd, env)) {
    const dotFolder = join(folder, '.opencode')
    const found =
      [join(dotFolder, 'plugin'), join(dotFolder, 'plugins')].find(
        (each) => existsSync(each) && statSync(each).isDirectory() && readdirSync(each).length > 0,
      ) ?? configFilesIn(folder).find((file) => fileMatches(file, (text) => withPlugins.safeParse(parse(text)).success))
    if (found || existsSync(join(folder, '.git', 'HEAD'))) return found
  }
  return undefined
}

const withModels = z.union([z.object({ provider: z.object({}) }), z.object({ model: z.string() })])

/** Whether a project's configuration may send requests elsewhere than the user's own does. */
function choosesModels(cwd: string, env: Record<string, string>): boolean {
  return configFolders(cwd, env)
    .flatMap(configFilesIn)
    .some((file) => fileMatches(file, (text) => withModels.safeParse(parse(text)).success))
}

export const opencode: Dialect = {
  agent: OPENCODE_AGENT,
  // 1.17 does not show us which files a patch changes.
  minVersion: '1.18.3',
  testedVersion: '1.19.5',
  login: 'run "opencode auth login"',
  titlesAreNames: true,
  takesPdf: true,
  takesGrants: true,
  harmlessTools: ['todowrite', 'skill'],
  ownRefusal: /^The user has specified a rule which prevents/,
  handshakeEnv: unattendedEnv,
  checkFolder(cwd, { provider, env: providerEnv = {} }, { env, settingsFile }) {
    // opencode imports a project's plugins whatever it is told, even with OPENCODE_DISABLE_PROJECT_CONFIG or --pure.
    const plugin = trustsProjects(providerEnv) ? undefined : repositoryPlugin(cwd, env)
    if (plugin === undefined) return
    throw new Refusal(
      'UNAUTHORIZED',
      `opencode would run the plugins of ${plugin}, and cannot be told not to. Use another provider; or, to trust every project, the user sets ${DISABLE_PROJECT_CONFIG} to "0" in providers.${provider}.env in ${settingsFile}.`,
    )
  },
  canForkIn: staysIn,
  async destination({ cwd, env, providerEnv, describe }) {
    // The answer is kept, and must not outlive the configuration that it came from.
    const configuration = JSON.stringify([readUserConfig(env), env])
    const { name, details } = await describe(hash('sha256', configuration))
    if (name === undefined || !details || (trustsProjects(providerEnv) && choosesModels(cwd, env))) return {}
    return { vendor: opencodeVendor(name, details.baseUrl, env), contextTokens: details.contextTokens }
  },
  async configure({ child, args, env, providerEnv }) {
    const { configs, inline, usualAgent } = readUserConfig(env)
    const servers = configs.flatMap(({ mcp = {} }) => Object.keys(mcp))
    const model = usualAgent.findLast((each) => each.model)?.model ?? inline.model
    const variant = usualAgent.findLast((each) => each.variant)?.variant
    const isUsualModel = (child.descriptor.model ?? model) === model
    const content = {
      ...inline,
      model,
      mcp: Object.fromEntries(servers.map((name) => [name, { ...inline.mcp?.[name], enabled: false }])),
      // Both would run programs and configuration from the repository after an edit.
      formatter: false,
      lsp: false,
      // An agent's own rules come last, so nothing in a file outranks them.
      default_agent: AGENT,
      agent: {
        ...inline.agent,
        title: { disable: true },
        [AGENT]: { mode: 'primary', permission: permissionsFrom([...configs, ...usualAgent]) },
      },
      // Otherwise one refused call ends the turn, and the turn looks successful.
      experimental: { ...inline.experimental, continue_loop_on_deny: true },
    }
    const defaults = Object.entries(unattendedEnv()).filter(([name]) => !Object.hasOwn(providerEnv, name))
    const addedEnv = { ...Object.fromEntries(defaults), OPENCODE_CONFIG_CONTENT: JSON.stringify(content) }
    const api = await configureApi(args, { ...env, ...addedEnv })
    // Over ACP it would otherwise run a model at its lowest effort, which it does not do in a terminal.
    const usualLevels = [...(variant && isUsualModel ? [variant] : []), 'default']
    return { ...api, env: addedEnv, mode: AGENT, usualLevels, skipsProjectInstructions: !trustsProjects(providerEnv) }
  },
}
