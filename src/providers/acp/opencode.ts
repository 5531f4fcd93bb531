// The ACP dialect of opencode.

import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'jsonc-parser'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { type Dialect, TOOL_SERVER_NAME } from './dialect.ts'
import { configureApi } from './opencode-api.ts'
import { configFolders, fileMatches } from './repository.ts'

const AGENT = 'subagent-mcp'
const DISABLE_PROJECT_CONFIG = 'OPENCODE_DISABLE_PROJECT_CONFIG'

const action = z.enum(['allow', 'ask', 'deny'])
const rule = z.union([action, z.record(z.string(), action)])
type PermissionRule = z.infer<typeof rule>
const table = z.record(z.string(), z.unknown()).optional().catch(undefined)
const config = z
  .looseObject({
    mcp: z.record(z.string(), z.looseObject({})).optional().catch(undefined),
    agent: table,
    experimental: table,
    tools: table,
    permission: z
      .union([action, z.record(z.string(), rule)])
      .optional()
      .catch(undefined),
  })
  .catch({})
type Config = z.infer<typeof config>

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

/** The user's configuration files, in the order in which opencode merges them. */
function userConfigs(env: Record<string, string>): Config[] {
  const home = homeOf(env)
  const filesIn = (folder?: string): string[] =>
    folder ? ['config.json', 'opencode.json', 'opencode.jsonc'].map((name) => join(folder, name)) : []
  const files = [
    ...filesIn(join(env.XDG_CONFIG_HOME || join(home, '.config'), 'opencode')),
    env.OPENCODE_CONFIG ?? '',
    ...filesIn(join(home, '.opencode')),
    ...filesIn(env.OPENCODE_CONFIG_DIR),
  ]
  return files.filter((file) => existsSync(file)).map((file) => config.parse(parse(readFileSync(file, 'utf8'))))
}

/** What the user denies stays denied, and for everything else opencode must ask us. The last rule that matches wins. */
function permissionsFrom(configs: Config[]): Record<string, PermissionRule> {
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

/** The first plugin folder, or configuration that names a plugin, from `cwd` up to the top of its repository. */
function repositoryPlugin(cwd: string, env: Record<string, string>): string | undefined {
  for (const folder of configFolders(cwd, env)) {
    const dotFolder = join(folder, '.opencode')
    const files = [folder, dotFolder].flatMap((each) => [join(each, 'opencode.json'), join(each, 'opencode.jsonc')])
    const found =
      [join(dotFolder, 'plugin'), join(dotFolder, 'plugins')].find(
        (each) => existsSync(each) && statSync(each).isDirectory() && readdirSync(each).length > 0,
      ) ?? files.find((file) => fileMatches(file, (text) => withPlugins.safeParse(parse(text)).success))
    if (found || existsSync(join(folder, '.git', 'HEAD'))) return found
  }
  return undefined
}

export const opencode: Dialect = {
  agent: 'OpenCode',
  minVersion: '1.19.5',
  login: 'run "opencode auth login"',
  titlesAreNames: true,
  harmlessTools: ['todowrite'],
  ownRefusal: /^The user has specified a rule which prevents/,
  handshakeEnv: unattendedEnv,
  checkFolder(cwd, { provider, env: providerEnv = {} }, { env, settingsFile }) {
    // opencode imports a project's plugins whatever it is told, even with OPENCODE_DISABLE_PROJECT_CONFIG or --pure.
    const plugin = /^(0|false)$/.test(providerEnv[DISABLE_PROJECT_CONFIG] ?? '')
      ? undefined
      : repositoryPlugin(cwd, env)
    if (plugin === undefined) return
    throw new Refusal(
      'UNAUTHORIZED',
      `opencode would run the plugins of ${plugin}, and cannot be told not to. Use another provider; or, to trust every project, the user sets ${DISABLE_PROJECT_CONFIG} to "0" in providers.${provider}.env in ${settingsFile}.`,
    )
  },
  async configure({ args, env, providerEnv }) {
    const inline = config.parse(parse(env.OPENCODE_CONFIG_CONTENT ?? '{}'))
    const configs = [...userConfigs(env), inline]
    const servers = configs.flatMap(({ mcp = {} }) => Object.keys(mcp))
    const content = {
      ...inline,
      mcp: Object.fromEntries(servers.map((name) => [name, { ...inline.mcp?.[name], enabled: false }])),
      // Both would run programs and configuration from the repository after an edit.
      formatter: false,
      lsp: false,
      // An agent's own rules come last, so nothing in a file outranks them.
      default_agent: AGENT,
      agent: {
        ...inline.agent,
        title: { disable: true },
        [AGENT]: { mode: 'primary', permission: permissionsFrom(configs) },
      },
      // Otherwise one refused call ends the turn, and the turn looks successful.
      experimental: { ...inline.experimental, continue_loop_on_deny: true },
    }
    const defaults = Object.entries(unattendedEnv()).filter(([name]) => !Object.hasOwn(providerEnv, name))
    const addedEnv = { ...Object.fromEntries(defaults), OPENCODE_CONFIG_CONTENT: JSON.stringify(content) }
    return { ...(await configureApi(args, { ...env, ...addedEnv })), env: addedEnv }
  },
}
