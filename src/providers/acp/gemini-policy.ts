// The admin policy that we give Gemini CLI. It outranks all of the user's rules, so those that it would hide are copied in.

import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { parse as parseJsonc } from 'jsonc-parser'
import { parse, stringify } from 'smol-toml'
import * as z from 'zod'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Sandbox } from '../../runtime/contract/settings.ts'
import { decode } from '../../runtime/util/decode.ts'

/** The tools for which Gemini must ask us, even if the user once chose "always allow". */
const MUST_ASK: Record<Sandbox, string[]> = {
  'read-only': ['write_file', 'replace', 'web_fetch', 'run_shell_command'],
  'workspace-write': ['write_file', 'replace', 'web_fetch'],
  'full-access': [],
}
/** It only loads text, and its request for permission does not say so. */
const LOAD_SKILL = 'activate_skill'
const TOP_PRIORITY = 999

const rule = z.looseObject({
  toolName: z.union([z.string(), z.array(z.string())]).default('*'),
  decision: z.string(),
  priority: z.number().default(0),
})
type Rule = z.infer<typeof rule>
const policyFile = z.object({ rule: z.array(rule).default([]) })
const settings = z.object({ policyPaths: z.array(z.string()).min(1) })

function policyFilesOf(home: string): string[] {
  const file = join(home, 'settings.json')
  const chosen = existsSync(file) ? settings.safeParse(parseJsonc(decode(readFileSync(file)))).data : undefined
  return (chosen?.policyPaths ?? [join(home, 'policies')])
    .map((path) => path.replace(/^~(?=[\\/]|$)/, () => dirname(home)))
    .filter((path) => existsSync(path))
    .flatMap((path) => (statSync(path).isDirectory() ? readdirSync(path).map((name) => join(path, name)) : [path]))
    .filter((path) => path.endsWith('.toml'))
}

function rulesIn(file: string): Rule[] {
  try {
    return policyFile.parse(parse(decode(readFileSync(file)))).rule
  } catch (error) {
    throw new Refusal('BAD_CONFIG', `Mend ${file}, whose rules would not hold: ${messageOf(error)}`)
  }
}

/** The user's denials of `tools` hold, with their exceptions. Everything else gets `decision`. */
function rulesFor(tools: string[], decision: string, users: Rule[]): Rule[] {
  const priorities = [...new Set(users.map(({ priority }) => priority))].sort((a, b) => a - b)
  const copies = users.map((each): Rule => {
    const names = [each.toolName].flat()
    return {
      ...each,
      toolName: tools.filter((tool) => names.includes(tool) || names.includes('*')),
      decision: each.decision === 'deny' ? 'deny' : decision,
      priority: Math.min(priorities.indexOf(each.priority) + 1, TOP_PRIORITY),
    }
  })
  return [{ toolName: tools, decision, priority: 0 }, ...copies].filter(({ toolName }) => toolName.length > 0)
}

/** `home` is the user's `.gemini` folder. */
export function policyFor(sandbox: Sandbox, home: string): string {
  // A rule with `mcpName` is about that server's tools alone.
  const users = policyFilesOf(home)
    .flatMap(rulesIn)
    .filter((each) => !('mcpName' in each))
  return stringify({
    rule: [
      { toolName: ['invoke_agent', 'enter_plan_mode', 'ask_user'], decision: 'deny', priority: TOP_PRIORITY },
      ...rulesFor(MUST_ASK[sandbox], 'ask_user', users),
      ...rulesFor([LOAD_SKILL], 'allow', users),
    ],
  })
}
