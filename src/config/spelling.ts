// Accepts other spellings of our keys and values, such as `allowed_roots` and "Read Only", by walking the zod schema.

import * as z from 'zod'
import { normalizeWord } from '../runtime/util/spelling.ts'

export { normalizeWord }

type Schema = z.core.$ZodType

/** The plain schemas that a value may match, with wrappers and unions taken apart. */
export function alternativesOf(schema: Schema): Schema[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap(alternativesOf)
  if (schema instanceof z.ZodPipe) return alternativesOf(schema.in instanceof z.ZodTransform ? schema.out : schema.in)
  const wraps =
    schema instanceof z.ZodOptional ||
    schema instanceof z.ZodNullable ||
    schema instanceof z.ZodDefault ||
    schema instanceof z.ZodPrefault ||
    schema instanceof z.ZodReadonly
  return wraps ? alternativesOf(schema.unwrap()) : [schema]
}

export function keysOf(schemas: Schema[]): string[] {
  return [...new Set(schemas.flatMap((schema) => (schema instanceof z.ZodObject ? Object.keys(schema.shape) : [])))]
}

/** The schema's spelling of a key. A name that the user chose stays as it is. Undefined for an unknown key. */
export function canonicalKey(typed: string, schemas: Schema[]): string | undefined {
  const ours = keysOf(schemas).find((key) => normalizeWord(key) === normalizeWord(typed))
  const closed = (schema: Schema): boolean => schema instanceof z.ZodObject && schema.def.catchall instanceof z.ZodNever
  return ours ?? (schemas.length > 0 && schemas.every(closed) ? undefined : typed)
}

export function alternativesAt(step: string | number, schemas: Schema[]): Schema[] {
  return schemas.flatMap((schema) => {
    if (typeof step === 'number') return schema instanceof z.ZodArray ? alternativesOf(schema.element) : []
    if (schema instanceof z.ZodRecord) return alternativesOf(schema.valueType)
    return schema instanceof z.ZodObject && Object.hasOwn(schema.shape, step) ? alternativesOf(schema.shape[step]) : []
  })
}

export function takesNull(key: string, schemas: Schema[]): boolean {
  return schemas.some(
    (schema) =>
      schema instanceof z.ZodObject && Object.hasOwn(schema.shape, key) && z.safeParse(schema.shape[key], null).success,
  )
}

/** The value that `typed` stands for. A string with no rule on it is free text, such as a persona, and stays. */
export function canonicalValue(typed: string, schemas: Schema[]): unknown {
  const word = schemas.flatMap(literalsOf).find((each) => normalizeWord(String(each)) === normalizeWord(typed))
  if (word !== undefined) return word
  if (schemas.length === 0 || schemas.some((schema) => schema instanceof z.ZodString && !schema.def.checks?.length)) {
    return typed
  }
  // Not "3.600", which means 3600 in some countries.
  const isNumber = /^\d+(\.\d{1,2})?$/.test(typed.trim())
  if (isNumber && schemas.some((schema) => schema instanceof z.ZodNumber)) return Number(typed)
  return typed.trim()
}

function literalsOf(schema: Schema): unknown[] {
  if (schema instanceof z.ZodEnum) return schema.options
  if (schema instanceof z.ZodLiteral) return [...schema.values]
  return schema instanceof z.ZodBoolean ? [true, false] : []
}
