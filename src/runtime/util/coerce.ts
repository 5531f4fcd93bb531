// Gives a value the type that its JSON Schema asks for, where it can mean nothing else. It validates nothing.

import { isDeepStrictEqual } from 'node:util'
import { isRecord } from './is-record.ts'
import { parseJson } from './lines.ts'
import { wordLike } from './spelling.ts'

export type Schema = Record<string, unknown>

/** Both bound the walk through a schema that refers to itself. */
const MAX_LEVELS = 32
const MAX_ALTERNATIVES = 100

/** Not "007" or "1,5". */
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/

export function isBlank(value: unknown): boolean {
  return typeof value === 'string' && value.trim() === ''
}

/** The object in `value`, which may be JSON in a string, even twice over. */
export function objectIn(value: unknown): Record<string, unknown> | undefined {
  if (typeof value === 'string') return value.trim() === '' ? {} : objectIn(parseJson(value))
  return isRecord(value) ? value : undefined
}

export function propertiesOf({ properties }: Schema): Schema {
  return isRecord(properties) ? properties : {}
}

export function requiredOf({ required }: Schema): string[] {
  return Array.isArray(required) ? required.filter((name) => typeof name === 'string') : []
}

function referredTo(reference: string, root: Schema): unknown {
  const [start, ...steps] = reference.split('/').map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'))
  if (start !== '#') return undefined
  return steps.reduce<unknown>((at, step) => (isRecord(at) ? at[step] : undefined), root)
}

/** The plain schemas of which a value must match one. What is not understood becomes `{}`, which allows anything. */
function alternativesOf(schema: unknown, root: Schema): Schema[] {
  const queue = [schema]
  const plain: Schema[] = []
  for (const each of queue) {
    if (queue.length > MAX_ALTERNATIVES || !isRecord(each)) return [{}]
    const { type, $ref, anyOf, oneOf, allOf } = each
    const branches = anyOf ?? oneOf ?? (Array.isArray(allOf) && allOf.length === 1 ? allOf : undefined)
    if (typeof $ref === 'string') queue.push(referredTo($ref, root))
    else if (type === undefined && Array.isArray(branches)) queue.push(...branches)
    else plain.push(each)
  }
  return plain
}

function wordsOf(schema: Schema): unknown[] | undefined {
  return Array.isArray(schema.enum) ? schema.enum : 'const' in schema ? [schema.const] : undefined
}

/** Looks at the value's top level alone. */
function allows(schema: Schema, value: unknown): boolean {
  if (value === null && schema.nullable === true) return true
  if (value === '' && Number(schema.minLength) > 0) return false
  if (wordsOf(schema)?.some((word) => isDeepStrictEqual(word, value)) === false) return false
  const type = value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value
  const types = [schema.type ?? type].flat()
  return types.includes(type) || (Number.isInteger(value) && types.includes('integer'))
}

/** Whether `value` has a type that the schema takes, and so have its items if it is a list. */
export function hasRightType(value: unknown, schema: unknown, root: Schema): boolean {
  const takes = (part: unknown, each: unknown): boolean => alternativesOf(part, root).some((one) => allows(one, each))
  return alternativesOf(schema, root).some(
    (one) => allows(one, value) && (!Array.isArray(value) || value.every((item) => takes(one.items, item))),
  )
}

/** Whether `value` is a null or a blank that the schema does not take: a model's way to leave something out. */
export function isLeftOut(value: unknown, schema: unknown, root: Schema): boolean {
  const isEmpty = value === null || value === 'null' || isBlank(value)
  return isEmpty && !alternativesOf(schema, root).some((each) => allows(each, value))
}

/** What a string may stand for, the likeliest first. */
function readingsOf(text: string, alternatives: Schema[]): unknown[] {
  const trimmed = text.trim()
  const words = alternatives.flatMap((each) => wordsOf(each) ?? []).filter((word) => typeof word === 'string')
  const word = wordLike(trimmed, words)
  if (word !== undefined) return [word]
  if (/^(true|false|null)$/i.test(trimmed)) return [parseJson(trimmed.toLowerCase()), [text]]
  // A longer number would lose digits.
  if (NUMBER.test(trimmed) && trimmed.length <= 15) return [Number(trimmed), [text]]
  // A list that is not valid JSON is a mistake, and not one item.
  if (/^\[.*\]$/s.test(trimmed)) return [parseJson(trimmed)]
  return trimmed === '' ? [] : [parseJson(trimmed.startsWith('{') ? trimmed : ''), [text]]
}

function coerceFields(value: Schema, schema: Schema, root: Schema, level: number): Schema {
  const properties = propertiesOf(schema)
  const required = requiredOf(schema)
  // Where other names are allowed, one that is merely alike may be meant as it is.
  const wanted = schema.additionalProperties === false ? Object.keys(properties) : required
  const taken = new Set(Object.keys(value))
  const entries = Object.entries(value).flatMap(([typed, field]) => {
    const alike = Object.hasOwn(properties, typed) ? undefined : wordLike(typed, wanted)
    const name = alike === undefined || taken.has(alike) ? typed : alike
    taken.add(name)
    if (!Object.hasOwn(properties, name)) return [[name, field]]
    if (!required.includes(name) && isLeftOut(field, properties[name], root)) return []
    return [[name, coerce(field, properties[name], root, level + 1)]]
  })
  return Object.fromEntries(entries)
}

/** What the schema allows stays as it is, and so does what no reading makes fit. `root` is what `$ref` points into. */
export function coerce(value: unknown, schema: unknown, root: Schema, level = 0): unknown {
  if (level > MAX_LEVELS) return value
  const alternatives = alternativesOf(schema, root)
  const allowing = (each: unknown): Schema[] => alternatives.filter((alternative) => allows(alternative, each))
  const readings = typeof value === 'string' && allowing(value).length === 0 ? readingsOf(value, alternatives) : []
  const read = readings.find((each) => each !== undefined && allowing(each).length > 0)
  const meant = read === undefined ? value : read
  const [only, ...others] = allowing(meant)
  if (!only || others.length > 0) return meant
  if (isRecord(meant)) return coerceFields(meant, only, root, level)
  if (!Array.isArray(meant) || 'prefixItems' in only) return meant
  return meant.map((item) => coerce(item, only.items, root, level + 1))
}
