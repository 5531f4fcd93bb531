// Turns the tool lists and permissions of an agent file into our tool filter.

import * as z from 'zod'
import { combineFilters, type ToolFilter } from '../../runtime/contract/tool-filter.ts'
import { AgentFileError, type Fields } from './header.ts'
import { type Dialect, toolsDeniedBy, toolsFor } from './tool-names.ts'

/** What a file says of one tool, or with `*` of all the others. */
interface Rule {
  name: string
  /** `partly`: for some commands or paths only. We cannot enforce that, so the tool is withheld. */
  allowed: boolean | 'partly'
}

/** Combining lists is quadratic in their length. */
const MAX_RULES = 1000
const EVERY_TOOL = /^all( available)?( tools)?$/i
/** In "All tools except Edit" or "*, !Bash", a tool is named in order to withhold it. */
const NEGATION = /^(except\w*|exclud\w*|but|no|not|never|without|minus|[!-][a-z]\S*):?$/i

export const flag = z.union([z.boolean(), z.string().trim().pipe(z.stringbool())])
const names = z
  .union([z.string(), z.array(z.string()), z.null()])
  .transform((given) => [given ?? []].flat().flatMap(splitNames))
// Nobody is there to ask, so "ask" means "deny".
const effect = z.union([flag, z.string().transform((word) => word.trim().toLowerCase() === 'allow')])
const effects = z.record(z.string(), z.union([effect, z.record(z.string(), effect)]))
const statements = z.array(z.object({ action: z.string(), resource: z.string().default('*'), effect }))

/** Splits at commas and spaces, except inside the parentheses of `Bash(git log:*, git show:*)`. */
function splitNames(text: string): string[] {
  const entries: string[] = []
  let depth = 0
  for (const token of text.match(/[()]|[^\s,;()[\]"']+/g) ?? []) {
    const continues = depth > 0 || token === '('
    entries.push((continues ? (entries.pop() ?? '') : '') + token)
    depth = Math.max(0, depth + Number(token === '(') - Number(token === ')'))
  }
  return entries
}

function ruleOf(entry: string): Rule {
  const [name = ''] = entry.split('(', 1)
  return { name, allowed: entry === name || entry === `${name}(*)` || 'partly' }
}

function allowedByPatterns(byPattern: boolean | Record<string, boolean>): Rule['allowed'] {
  if (typeof byPattern === 'boolean') return byPattern
  const all = Object.values(byPattern)
  return all.includes(true) && (byPattern['*'] === true && !all.includes(false) ? true : 'partly')
}

const DENY_OTHERS: Rule = { name: '*', allowed: false }

function toolRules(given: unknown, dialect: Dialect): Rule[] | undefined {
  const listed = names.safeParse(given).data
  if (listed?.some((entry) => NEGATION.test(entry)))
    throw new AgentFileError(
      'Its list of tools makes exceptions. List only those it may use, or use "disallowedTools".',
    )
  if (listed) return EVERY_TOOL.test(listed.join(' ')) ? [] : [DENY_OTHERS, ...listed.map(ruleOf)]
  const rules = permissionRules(given)
  // Only opencode allows the tools that a map of tools does not mention.
  return rules && dialect !== 'opencode' && rules.some(({ allowed }) => allowed) ? [DENY_OTHERS, ...rules] : rules
}

function permissionRules(given: unknown): Rule[] | undefined {
  const forAll = effect.safeParse(given).data
  if (forAll !== undefined) return [{ name: '*', allowed: forAll }]
  const byTool = effects.safeParse(given).data
  if (byTool) return Object.entries(byTool).map(([name, each]) => ({ name, allowed: allowedByPatterns(each) }))
  return statements.safeParse(given).data?.map(({ action, resource, effect: allowed }) => ({
    name: action,
    allowed: allowed && (resource === '*' || 'partly'),
  }))
}

function denyRules(given: unknown): Rule[] | undefined {
  return names.safeParse(given).data?.map((entry) => ({ ...ruleOf(entry), allowed: false }))
}

const READERS: Record<string, (given: unknown, dialect: Dialect) => Rule[] | undefined> = {
  tools: toolRules,
  tool: toolRules,
  allowedtools: toolRules,
  disallowedtools: denyRules,
  permission: permissionRules,
  permissions: permissionRules,
}

function filterOf(rules: readonly Rule[], dialect: Dialect): ToolFilter {
  const toolsWhere = (allowed: Rule['allowed']): string[] =>
    rules
      .filter((rule) => rule.allowed === allowed && rule.name !== '*')
      .flatMap(({ name }) => (allowed === true ? toolsFor : toolsDeniedBy)(name, dialect))
  const othersAllowed = (rules.findLast(({ name }) => name === '*')?.allowed ?? true) === true
  return othersAllowed
    ? { deny: [...toolsWhere(false), ...toolsWhere('partly')] }
    : { allow: toolsWhere(true), deny: toolsWhere(false) }
}

/** The filter never allows more than the file does. `withheld` lists the tools that the file allows and we cannot give. */
export function toolLimitsOf(fields: Fields, dialect: Dialect): { filter?: ToolFilter; withheld: string[] } {
  const lists = Object.entries(READERS).flatMap(([key, read]) => {
    if (!fields.has(key)) return []
    const rules = read(fields.get(key), dialect)
    if (rules && rules.length > MAX_RULES)
      throw new AgentFileError(`Its "${key}" names over ${MAX_RULES} tools. Shorten it.`)
    if (rules) return [rules]
    throw new AgentFileError(
      `Its "${key}" has a shape that is not understood, so its limits are unknown. Write it as a list of tool names.`,
    )
  })
  const unavailable = lists
    .flat()
    .filter(
      ({ name, allowed }) => allowed === 'partly' || (allowed && name !== '*' && toolsFor(name, dialect).length === 0),
    )
  return {
    filter: combineFilters(...lists.map((rules) => filterOf(rules, dialect))),
    withheld: [
      ...new Set(
        unavailable.map(({ name, allowed }) => (allowed === 'partly' ? `${name} (limited to some uses)` : name)),
      ),
    ],
  }
}
