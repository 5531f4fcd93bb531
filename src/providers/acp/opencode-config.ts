// Reads the user's own configuration of opencode.

import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'jsonc-parser'
import * as z from 'zod'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import { decode } from '../../runtime/util/decode.ts'
import { readMarkdown } from '../../runtime/util/front-matter.ts'
import { homeOf } from '../../runtime/util/paths.ts'

const action = z.enum(['allow', 'ask', 'deny'])
const rule = z.union([action, z.record(z.string(), action)])
export type PermissionRule = z.infer<typeof rule>
const table = z.record(z.string(), z.unknown()).optional().catch(undefined)
const agentSettings = z.looseObject({
  model: z.string().optional().catch(undefined),
  variant: z.string().optional().catch(undefined),
  tools: table,
  permission: z
    .union([action, z.record(z.string(), rule)])
    .optional()
    .catch(undefined),
})
export type AgentSettings = z.infer<typeof agentSettings>
const config = agentSettings
  .extend({
    default_agent: z.string().optional().catch(undefined),
    mcp: z.record(z.string(), z.looseObject({})).optional().catch(undefined),
    agent: table,
    experimental: table,
  })
  .catch({})
type Config = z.infer<typeof config>

export interface UserConfig {
  /** In the order in which opencode merges them. */
  configs: Config[]
  /** The last of `configs`, from the environment. */
  inline: Config
  /** The settings of the agent on which the user's own sessions run. They outrank those at the top level. */
  usualAgent: AgentSettings[]
}

function agentFile(file: string): unknown {
  const text = existsSync(file) ? decode(readFileSync(file)) : ''
  try {
    return text.startsWith('---') ? Object.fromEntries(readMarkdown(text).fields) : {}
  } catch (error) {
    throw new Refusal('BAD_CONFIG', `The rules of ${file} would not hold. ${messageOf(error)}`)
  }
}

export function readUserConfig(env: Record<string, string>): UserConfig {
  const home = homeOf(env)
  const main = join(env.XDG_CONFIG_HOME || join(home, '.config'), 'opencode')
  const others = [join(home, '.opencode'), env.OPENCODE_CONFIG_DIR].flatMap((folder) => folder || [])
  const filesIn = (folder: string): string[] =>
    ['config.json', 'opencode.json', 'opencode.jsonc'].map((name) => join(folder, name))
  const inFiles = [...filesIn(main), env.OPENCODE_CONFIG ?? '', ...others.flatMap(filesIn)]
    .filter((file) => existsSync(file))
    .map((file) => config.parse(parse(decode(readFileSync(file)))))
  const inline = config.parse(parse(env.OPENCODE_CONFIG_CONTENT ?? '{}'))
  const configs = [...inFiles, inline]

  const name = configs.findLast((each) => each.default_agent)?.default_agent ?? 'build'
  const usualAgent = [
    ...inFiles.map(({ agent }) => agent?.[name]),
    ...[main, ...others].flatMap((folder) =>
      ['agent', 'agents'].map((each) => agentFile(join(folder, each, `${name}.md`))),
    ),
    inline.agent?.[name],
  ].map((each) => agentSettings.catch({}).parse(each))
  return { configs, inline, usualAgent }
}
