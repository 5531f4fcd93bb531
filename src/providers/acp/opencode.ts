import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'jsonc-parser'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { type Dialect, SERVER } from './dialect.ts'
import { openApi } from './opencode-api.ts'
import { foldersAround, holds } from './repository.ts'

const AGENT = 'subagent-mcp'
const NO_PROJECT = 'OPENCODE_DISABLE_PROJECT_CONFIG'

const action = z.enum(['allow', 'ask', 'deny'])
const rule = z.union([action, z.record(z.string(), action)])
type Rule = z.infer<typeof rule>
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

/** Its own subagents, and the tools that wait for a person. */
const FIXED: Record<string, Rule> = {
  task: 'deny',
  question: 'deny',
  plan_enter: 'deny',
  plan_exit: 'deny',
  [`${SERVER}_*`]: 'allow',
}

function quietEnv(): Record<string, string> {
  return {
    [NO_PROJECT]: '1',
    OPENCODE_DISABLE_AUTOUPDATE: '1',
    // Beside stdio it serves its whole API on a loopback port, by default to anyone.
    OPENCODE_SERVER_PASSWORD: randomBytes(24).toString('hex'),
  }
}

/** The user's configuration files, in the order in which opencode lays them over each other. */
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

/** What the user denies stays denied, and all else is put to us. The last rule that matches wins. */
function permissionOver(configs: Config[]): Record<string, Rule> {
  const asked = (given: Rule): Rule => {
    if (typeof given === 'string') return given === 'deny' ? 'deny' : 'ask'
    return Object.fromEntries(Object.entries(given).map(([glob, each]) => [glob, each === 'deny' ? 'deny' : 'ask']))
  }
  const users = configs.flatMap(({ tools = {}, permission = {} }) => [
    ...Object.keys(tools).flatMap((name): [string, Rule][] =>
      tools[name] === false ? [[/^(write|patch)$/.test(name) ? 'edit' : name, 'deny']] : [],
    ),
    ...Object.entries(typeof permission === 'string' ? { '*': permission } : permission),
  ])
  const kept = new Map<string, Rule>()
  for (const [name, given] of users.filter(([name]) => !Object.hasOwn(FIXED, name))) {
    // A later file adds to the patterns of an earlier one.
    const earlier = kept.get(name)
    kept.set(name, asked(typeof earlier === 'object' && typeof given === 'object' ? { ...earlier, ...given } : given))
  }
  return { '*': 'ask', ...Object.fromEntries(kept), ...FIXED }
}

const pluginList = z.array(z.unknown()).min(1)
const withPlugins = z.union([z.object({ plugin: pluginList }), z.object({ plugins: pluginList })])

/** The first plugin folder, or configuration that names a plugin, from `cwd` up to the top of its repository. */
function repositoryPlugin(cwd: string, env: Record<string, string>): string | undefined {
  for (const folder of foldersAround(cwd, env)) {
    const own = join(folder, '.opencode')
    const files = [folder, own].flatMap((each) => [join(each, 'opencode.json'), join(each, 'opencode.jsonc')])
    const found =
      [join(own, 'plugin'), join(own, 'plugins')].find(
        (each) => existsSync(each) && statSync(each).isDirectory() && readdirSync(each).length > 0,
      ) ?? files.find((file) => holds(file, (text) => withPlugins.safeParse(parse(text)).success))
    if (found || existsSync(join(folder, '.git', 'HEAD'))) return found
  }
  return undefined
}

export const opencode: Dialect = {
  agent: 'OpenCode',
  least: '1.19.5',
  login: 'run "opencode auth login"',
  titlesAreNames: true,
  harmless: ['todowrite'],
  ownRefusal: /^The user has specified a rule which prevents/,
  handshakeEnv: quietEnv,
  checkFolder(cwd, { provider, env: given = {} }, { env, settingsFile }) {
    // It imports a project's plugins whatever it is told, also with that variable and with --pure.
    const plugin = /^(0|false)$/.test(given[NO_PROJECT] ?? '') ? undefined : repositoryPlugin(cwd, env)
    if (plugin === undefined) return
    throw new Refusal(
      'UNAUTHORIZED',
      `opencode would run the plugins of ${plugin}, and cannot be told not to. Use another provider; or, to trust every project, the user sets ${NO_PROJECT} to "0" in providers.${provider}.env in ${settingsFile}.`,
    )
  },
  async tune({ args, env, given }) {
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
        [AGENT]: { mode: 'primary', permission: permissionOver(configs) },
      },
      // Otherwise one refusal ends the turn, as if it had gone well.
      experimental: { ...inline.experimental, continue_loop_on_deny: true },
    }
    const quiet = Object.entries(quietEnv()).filter(([name]) => !Object.hasOwn(given, name))
    const tuned = { ...Object.fromEntries(quiet), OPENCODE_CONFIG_CONTENT: JSON.stringify(content) }
    return { ...(await openApi(args, { ...env, ...tuned })), env: tuned }
  },
}
