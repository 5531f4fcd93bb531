// Reads a tool call's arguments as models and hosts write them, by the tool's JSON Schema. The tool validates the result.

import { isDeepStrictEqual } from 'node:util'
import { coerce, hasRightType, isBlank, isLeftOut, objectIn, propertiesOf, requiredOf } from '../util/coerce.ts'
import { wordLike } from '../util/spelling.ts'
import { ellipsize, listed } from '../util/text.ts'
import { argumentKey, CLIENT_ARGUMENT, SYNONYMS, translatorOf, VITAL, WRAPPERS } from './argument-spellings.ts'
import type { JsonObject } from './events.ts'

export interface CalledTool {
  name: string
  inputSchema: JsonObject
  /** A blank says nothing, so it disagrees with no other spelling and is never unknown. */
  ignoresBlanks?: boolean
}

export interface CallArguments {
  /** In the schema's names and types. */
  value: JsonObject
  /** The names that mean nothing to this tool as they were given. They are not in `value`, so the caller must be told. */
  unknown: string[]
  /** Why the call must not run, with the fix. */
  problem?: string
}

const MAX_NAMES_SHOWN = 5

function namesOf(schema: JsonObject): string[] {
  return [...new Set([...Object.keys(propertiesOf(schema)), ...requiredOf(schema)])]
}

/** JSON Schema allows other names unless it says otherwise, but a server that lists its own drops the rest unseen. */
function takesOtherNames(schema: JsonObject): boolean {
  if (['patternProperties', 'anyOf', 'oneOf', 'allOf', 'if', '$ref'].some((keyword) => keyword in schema)) return true
  return (schema.additionalProperties ?? namesOf(schema).length === 0) !== false
}

function unwrapped({ name, inputSchema }: CalledTool, given: JsonObject): JsonObject {
  const [key = '', ...others] = Object.keys(given)
  const isWrapper = WRAPPERS.includes(key) && others.length === 0 && !translatorOf(name, key)
  if (!isWrapper || namesOf(inputSchema).includes(key) || takesOtherNames(inputSchema)) return given
  return objectIn(given[key]) ?? given
}

/** The tool's own arguments for one that was given, or why there can be none. Undefined if it is unknown. */
function meaningOf(tool: CalledTool, typed: string, given: JsonObject): JsonObject | string | undefined {
  const { name, inputSchema } = tool
  const value = given[typed]
  const names = namesOf(inputSchema)
  const other = (wanted: string): unknown =>
    Object.entries(given).find(([key]) => argumentKey(key) === argumentKey(wanted))?.[1]
  const translated = value === null ? undefined : translatorOf(name, typed)?.(value, other)
  if (typeof translated === 'string') return isBlank(value) ? {} : translated
  const translatedNames = Object.keys(translated ?? {})
  const fits = translated !== undefined && translatedNames.every((key) => names.includes(key))
  if (names.includes(typed)) return fits && translatedNames.length > 0 ? translated : { [typed]: value }
  if (fits) return translated
  const isOpen = takesOtherNames(inputSchema)
  const candidates = isOpen ? requiredOf(inputSchema).filter((each) => !Object.hasOwn(given, each)) : names
  const synonyms = SYNONYMS.find((group) => wordLike(typed, group)) ?? []
  const own = [typed, ...synonyms].map((each) => wordLike(each, candidates)).find(Boolean)
  if (own !== undefined || isOpen) return { [own ?? typed]: value }
  return value === null || typed === CLIENT_ARGUMENT || (tool.ignoresBlanks && isBlank(value)) ? {} : undefined
}

/** Runs before any right is checked, so another spelling gives nothing that our own would not. */
export function readArguments(tool: CalledTool, input: unknown): CallArguments {
  const { inputSchema: schema, ignoresBlanks } = tool
  const whole = objectIn(input ?? {})
  if (!whole) return { value: {}, unknown: [], problem: 'The arguments are not a JSON object. Give them as one.' }
  const given = unwrapped(tool, whole)
  const properties = new Map(Object.entries(propertiesOf(schema)))
  const read = new Map<string, { typed: string; value: unknown }>()
  const unknown: string[] = []
  const refused = (problem: string): CallArguments => ({ value: {}, unknown, problem })
  const saysNothing = (value: unknown): boolean => value === null || (ignoresBlanks === true && isBlank(value))
  const isOwn = (typed: string): boolean => properties.has(typed)
  const ownFirst = Object.keys(given).toSorted((a, b) => Number(isOwn(b)) - Number(isOwn(a)))

  for (const typed of ownFirst) {
    const meaning = meaningOf(tool, typed, given)
    if (typeof meaning === 'string') return refused(`${typed} ${meaning}. Correct it, or leave it out.`)
    if (!meaning) unknown.push(typed)
    for (const [name, raw] of Object.entries(meaning ?? {})) {
      const property = properties.get(name)
      const isRequired = requiredOf(schema).includes(name)
      // A required one stays, so that the tool can say what is wrong with it.
      if (!isRequired && isLeftOut(raw, property, schema)) continue
      const value = coerce(raw, property, schema)
      const earlier = read.get(name)
      // A name that is not ours may have another meaning to its caller, so it gives way where it does not fit.
      const mayPassOver = !isOwn(typed) && !VITAL.includes(name) && !VITAL.includes(typed)
      if (!earlier || saysNothing(earlier.value)) {
        if (mayPassOver && !isRequired && !hasRightType(value, property, schema)) unknown.push(typed)
        else read.set(name, { typed, value })
      } else if (!saysNothing(value) && !isDeepStrictEqual(earlier.value, value)) {
        if (!mayPassOver)
          return refused(`${earlier.typed} and ${typed} both set ${name}, and they disagree. Give only ${name}.`)
        unknown.push(typed)
      }
    }
  }
  return { value: Object.fromEntries([...read].map(([name, { value }]) => [name, value])), unknown }
}

/** Short, since the names are the caller's text. */
export function listUnknown(unknown: readonly string[]): string {
  return listed(
    unknown.map((name) => ellipsize(JSON.stringify(name), 40)),
    MAX_NAMES_SHOWN,
  )
}

/** For a child, which can call again at little cost: an unknown argument is a problem, and the call must not run. */
export function readArgumentsStrictly(tool: CalledTool, input: unknown): CallArguments {
  const { value, unknown, problem } = readArguments(tool, input)
  if (problem !== undefined || unknown.length === 0) return { value, unknown, problem }
  const names = listed(namesOf(tool.inputSchema), 50) || 'none'
  return {
    value,
    unknown,
    problem: `Not run: it does not take ${listUnknown(unknown)} as given. Its arguments: ${names}.`,
  }
}
