import * as z from 'zod'
import { requests } from '../runtime/contract/api.ts'
import { context } from '../runtime/contract/settings.ts'

// A runtime tells each server which calls, arguments and settings it knows. A newer server can then name what
// must wait, where an older runtime would refuse a whole connection for one setting, or drop a field unseen.

/** Anything, one of these words, or an object with these keys, where `*` is any key. A list has its items' shape. */
export type Shape = true | string[] | { [key: string]: Shape }
const shape: z.ZodType<Shape> = z.lazy(() =>
  z.union([z.literal(true), z.array(z.string()), z.record(z.string(), shape)]),
)

/** The shape of each method's request. */
export const vocabulary = z.record(z.string(), shape)
export type Vocabulary = z.infer<typeof vocabulary>

export function vocabularyOf(schemas: Record<string, z.core.$ZodType>): Vocabulary {
  return Object.fromEntries(Object.entries(schemas).map(([key, schema]) => [key, shapeOf(schema)]))
}

function shapeOf(schema: z.core.$ZodType): Shape {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable) return shapeOf(schema.unwrap())
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) return shapeOf(schema.unwrap())
  if (schema instanceof z.ZodArray) return shapeOf(schema.element)
  if (schema instanceof z.ZodEnum) return schema.options.map(String)
  if (schema instanceof z.ZodObject) return vocabularyOf(schema.shape)
  if (!(schema instanceof z.ZodRecord)) return true
  const [keys, values] = [shapeOf(schema.keyType), shapeOf(schema.valueType)]
  if (Array.isArray(keys)) return Object.fromEntries(keys.map((key) => [key, values]))
  return values === true || { '*': values }
}

export function ownVocabulary(): Vocabulary {
  return vocabularyOf({ ...requests, configure: context })
}

export function shapeAt(shapes: Vocabulary, key: string): Shape | undefined {
  return Object.hasOwn(shapes, key) ? shapes[key] : shapes['*']
}

export interface Split {
  /**
   * The value without its unknown keys, and without the named entries (an endpoint, say) that have an unknown word.
   * Any other unknown word stays, because the default in its place may allow more.
   */
  known: unknown
  /** Such as `check`, `settings.limits.maxCheckRounds` or `view: "status"`. */
  unknown: string[]
}

export function splitByShape(value: unknown, expected: Shape): Split {
  const unknown: string[] = []
  let unknownWords = 0
  const keepKnown = (given: unknown, known: Shape, path: string[]): unknown => {
    if (known === true || given === undefined || given === null) return given
    if (Array.isArray(given)) return given.map((item) => keepKnown(item, known, path))
    if (Array.isArray(known) || typeof given !== 'object') {
      const isKnownWord = Array.isArray(known) && known.some((word) => word === given)
      if (isKnownWord) return given
      unknown.push(`${path.join('.')}: ${JSON.stringify(given)}`)
      unknownWords++
      return given
    }
    const entries = Object.entries(given).flatMap(([key, field]) => {
      const inner = shapeAt(known, key)
      if (!inner) {
        if (field !== undefined) unknown.push([...path, key].join('.'))
        return []
      }
      const wordsBefore = unknownWords
      const kept = keepKnown(field, inner, [...path, key])
      return '*' in known && unknownWords > wordsBefore ? [] : [[key, kept]]
    })
    return Object.fromEntries(entries)
  }
  return { known: keepKnown(value, expected, []), unknown }
}
