// Turns the tool lists and permissions of an agent file into our tool filter.

import * as z from 'zod'
import { allowsTool, combineFilters, namesTool, type ToolFilter } from '../../runtime/contract/tool-filter.ts'
import { isSameTool } from '../../runtime/contract/tool-spellings.ts'
import { AgentFileError, type Fields } from '../../runtime/util/front-matter.ts'
import { CHILD_TOOLS, type Dialect, toolsAllowedBy, toolsDeniedBy, toolsFor, withServer } from './tool-names.ts'

/** What a file says of one tool, or with `*` of all the others. */
interface Rule {
  name: string
  /** `partly`: for some commands or paths only. We cannot enforce that, so the tool is withheld. */
  allowed: boolean | 'partly'
  /** Why a denial takes more here than in the file's own program. */
  overreach?: string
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
const effect = z.union([
  flag,
  z.string().transform((given) => {
    const word = given.trim().toLowerCase()
    return word === 'ask' ? word : word === 'allow'
  }),
])
type Effect = z.infer<typeof effect>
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

const SOME_DENIED = 'some uses are denied'

/** Nobody is there to ask, so "ask" means "deny". */
function ruleFor(name: string, effect: Effect): Rule {
  return effect === 'ask' ? { name, allowed: false, overreach: 'it needs approval' } : { name, allowed: effect }
}

function ruleByPatterns(name: string, byPattern: Record<string, Effect>): Rule {
  const all = Object.values(byPattern)
  if (all.includes(true)) return { name, allowed: (byPattern['*'] === true && new Set(all).size === 1) || 'partly' }
  return '*' in byPattern
    ? ruleFor(name, all.includes('ask') && 'ask')
    : { name, allowed: false, overreach: SOME_DENIED }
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
  if (forAll !== undefined) return [ruleFor('*', forAll)]
  const byTool = effects.safeParse(given).data
  if (byTool)
    return Object.entries(byTool).map(([name, each]) =>
      typeof each === 'object' ? ruleByPatterns(name, each) : ruleFor(name, each),
    )
  return statements
    .safeParse(given)
    .data?.map(({ action, resource, effect }) => ruleByPatterns(action, { [resource]: effect }))
}

function denyRules(given: unknown): Rule[] | undefined {
  return names
    .safeParse(given)
    .data?.map(ruleOf)
    .map(({ name, allowed }) => ({ name, allowed: false, overreach: allowed === 'partly' ? SOME_DENIED : undefined }))
}

const READERS: Record<string, (given: unknown, dialect: Dialect) => Rule[] | undefined> = {
  tools: toolRules,
  tool: toolRules,
  allowedtools: toolRules,
  disallowedtools: denyRules,
  denytools: denyRules,
  excludetools: denyRules,
  permission: permissionRules,
  permissions: permissionRules,
}

function filterOf(rules: readonly Rule[], dialect: Dialect): ToolFilter {
  const toolsWhere = (allowed: Rule['allowed']): string[] =>
    rules
      .filter((rule) => rule.allowed === allowed && rule.name !== '*')
      .flatMap(({ name }) => (allowed === true ? toolsAllowedBy : toolsDeniedBy)(name, dialect))
  const othersAllowed = (rules.findLast(({ name }) => name === '*')?.allowed ?? true) === true
  return othersAllowed
    ? { deny: [...toolsWhere(false), ...toolsWhere('partly')] }
    : { allow: toolsWhere(true), deny: toolsWhere(false) }
}

/** Why the rule may cost the agent a tool that its file lets it use. */
function costOf({ name, allowed, overreach }: Rule, dialect: Dialect): string | undefined {
  if (allowed === 'partly') return 'limited to some uses'
  if (allowed || overreach || name === '*') return overreach
  const denied = toolsDeniedBy(name, dialect)
  const [only = ''] = denied
  if (/[*?]/.test(name))
    return denied.length > toolsFor(name, dialect).length ? 'a pattern cannot be denied exactly' : undefined
  // Such as `patch`, which is one of several tools for editing there, and our only one here.
  const isPart = denied.length === 1 && CHILD_TOOLS.includes(only) && !isSameTool(name.split('/').at(-1) ?? '', only)
  return isPart ? 'it is denied, and the two are one tool here' : undefined
}

/** Each tool that the file lets its agent use, at least in some way, and that `filter` does not. */
function lostTools(lists: Rule[][], filter: ToolFilter | undefined, dialect: Dialect): string[] {
  const lenient = (rule: Rule): Rule[] => {
    if (costOf(rule, dialect) === undefined) return [rule]
    return rule.allowed || rule.overreach ? [{ name: rule.name, allowed: true }] : []
  }
  const meant = combineFilters(...lists.map((rules) => filterOf(rules.flatMap(lenient), dialect)))
  const isLost = (tool: string): boolean => allowsTool(meant, tool) && !allowsTool(filter, tool)
  const overruled = lists.flatMap((rules) => {
    const { deny } = filterOf(rules, dialect)
    const allowed = rules.flatMap(({ name, allowed }) => (allowed === true ? toolsFor(name, dialect) : []))
    return allowed.flatMap((tool) =>
      allowsTool({ allow: [tool], deny }, tool) ? [] : `${tool} (a wider rule denies it)`,
    )
  })
  const costs = lists.flat().flatMap((rule) => {
    const { name, allowed } = rule
    if (allowed && name !== '*' && toolsFor(name, dialect).length === 0) return [name]
    const isFetch = allowed === true && toolsFor(name, dialect).includes('web_fetch')
    if (isFetch && !filter?.allow && !allowsTool(filter, 'shell')) return [`web_fetch (${name}: the shell is denied)`]
    const cost = costOf(rule, dialect)
    if (cost === undefined) return []
    const touched = name === '*' ? CHILD_TOOLS : toolsDeniedBy(name, dialect)
    const below = meant?.allow?.filter((tool) => touched.some((entry) => namesTool(entry, tool))) ?? []
    const lost = [...new Set([...touched, ...below])].filter(isLost)
    return lost.length > 0 ? [`${lost.join(', ')} (${name}: ${cost})`] : []
  })
  return [...costs, ...overruled]
}

/** The filter never allows more than the file does. `withheld` lists the tools that the file allows and we cannot give. */
export function toolLimitsOf(
  fields: Fields,
  dialect: Dialect,
  servers: readonly string[],
): { filter?: ToolFilter; withheld: string[] } {
  const lists = Object.entries(READERS).flatMap(([key, read]) => {
    if (!fields.has(key)) return []
    const rules = read(fields.get(key), dialect)
    if (rules && rules.length > MAX_RULES)
      throw new AgentFileError(`Its "${key}" names over ${MAX_RULES} tools. Shorten it.`)
    if (rules) return [rules.map((rule) => ({ ...rule, name: withServer(rule.name, dialect, servers) }))]
    throw new AgentFileError(
      `Its "${key}" has a shape that is not understood, so its limits are unknown. Write it as a list of tool names.`,
    )
  })
  const filter = combineFilters(...lists.map((rules) => filterOf(rules, dialect)))
  return { filter, withheld: [...new Set(lostTools(lists, filter, dialect))] }
}
