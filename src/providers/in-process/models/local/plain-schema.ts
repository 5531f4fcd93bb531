// Reduces a tool's schema to what local servers take. llama.cpp compiles it to a grammar, which fails on long lengths and
// on most patterns. Ollama reads a few keywords only, follows no `$ref`, and refuses `true` in place of a schema.
// What is taken out is said in the description, and the tool itself still enforces it.

import { unescape } from 'node:querystring'
import * as z from 'zod'
import type { JsonObject } from '../../../../runtime/contract/events.ts'

const KEPT = ['type', 'enum', 'default']
/** They say nothing about a value, or are dealt with below. */
const UNSAID = /^(\$.*|definitions|title|description|properties|required|items|anyOf|oneOf|const|additionalProperties)$/
/** A bound that no model would come near is not worth its tokens. */
const FAR_BOUND = 2000
/** Each reference is written out where it is used, which could multiply a schema's size without end. */
const MAX_REFERENCES = 200

const object = z.record(z.string(), z.unknown())
const objectOf = (value: unknown): JsonObject | undefined => object.safeParse(value).data

interface Walk {
  root: JsonObject
  /** The references that are being written out. */
  open: readonly string[]
  budget: { references: number }
}

export function plainSchema(root: JsonObject): JsonObject {
  return reduce(root, { root, open: ['#'], budget: { references: MAX_REFERENCES } })
}

function reduce(given: unknown, outer: Walk): JsonObject {
  const { node, walk } = resolve(objectOf(given) ?? {}, outer)
  const { properties, required, items, anyOf = node.oneOf, additionalProperties: extra } = node
  const fields = Object.entries(node)
  const moved = fields.filter(([key, value]) => !KEPT.includes(key) && !UNSAID.test(key) && isWorthSaying(key, value))
  if (Array.isArray(items)) moved.push(['items', items])
  const rules = moved.length > 0 && `Must satisfy ${JSON.stringify(Object.fromEntries(moved))}.`
  const description = [node.description ?? node.title, rules].filter((text) => typeof text === 'string').join(' ')
  const allowed = Object.entries(objectOf(properties) ?? {}).filter(([, each]) => each !== false)
  return {
    ...Object.fromEntries(fields.filter(([key]) => KEPT.includes(key))),
    ...('const' in node && { enum: [node.const] }),
    ...(description !== '' && { description }),
    ...(properties !== undefined && {
      properties: Object.fromEntries(allowed.map(([name, each]) => [name, reduce(each, walk)])),
    }),
    ...(Array.isArray(required) && { required }),
    ...([node.type].flat().includes('array') && { items: reduce(items, walk) }),
    ...(Array.isArray(anyOf) && { anyOf: anyOf.filter((each) => each !== false).map((each) => reduce(each, walk)) }),
    ...(extra !== undefined && { additionalProperties: typeof extra === 'boolean' ? extra : reduce(extra, walk) }),
  }
}

function isWorthSaying(key: string, value: unknown): boolean {
  if (key === 'minLength') return Number(value) > 1
  if (key === 'maxLength' || key === 'maxItems') return Number(value) < FAR_BOUND
  return typeof value !== 'number' || Math.abs(value) < Number.MAX_SAFE_INTEGER
}

/** Merges into a schema what its `$ref` and its `allOf` hold. */
function resolve({ $ref, allOf, ...own }: JsonObject, outer: Walk): { node: JsonObject; walk: Walk } {
  let walk = outer
  const parts: unknown[] = Array.isArray(allOf) ? [...allOf] : []
  if (typeof $ref === 'string') {
    const target = lookUp($ref, walk.root)
    const isEndless = walk.open.includes($ref) || walk.budget.references-- <= 0
    const stub = { ...(target?.type !== undefined && { type: target.type }), description: `As ${$ref} defines it.` }
    parts.unshift(isEndless || !target ? stub : target)
    walk = { ...walk, open: [...walk.open, $ref] }
  }
  const resolved = parts.map((part) => resolve(objectOf(part) ?? {}, walk))
  const node = [...resolved.map((each) => each.node), own].reduce(merge)
  return {
    node,
    walk: { ...walk, open: [...walk.open, ...resolved.flatMap((each) => each.walk.open.slice(walk.open.length))] },
  }
}

function merge(first: JsonObject, second: JsonObject): JsonObject {
  const [ours, theirs] = [objectOf(first.properties), objectOf(second.properties)]
  const required = [first.required, second.required]
  return {
    ...first,
    ...second,
    ...(ours && theirs && { properties: { ...ours, ...theirs } }),
    ...(required.every(Array.isArray) && { required: [...new Set(required.flat())] }),
  }
}

/** Only a JSON pointer into the schema itself. */
function lookUp(reference: string, root: JsonObject): JsonObject | undefined {
  const [start, ...steps] = reference.split('/')
  if (start !== '#') return undefined
  const keys = steps.map((step) => unescape(step).replaceAll('~1', '/').replaceAll('~0', '~'))
  return objectOf(
    keys.reduce<unknown>((node, key) => (node instanceof Object ? Reflect.get(node, key) : undefined), root),
  )
}
