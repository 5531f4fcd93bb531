import * as z from 'zod'
import { isBlank } from '../util/coerce.ts'
import type { JsonObject } from './events.ts'

export function jsonSchemaOf(schema: z.ZodType): JsonObject {
  const { $schema: _, ...plain } = z.toJSONSchema(schema, {
    io: 'input',
    // Keywords that say nothing, and that some model APIs reject.
    override({ jsonSchema }) {
      delete jsonSchema.propertyNames
      if (typeof jsonSchema.additionalProperties === 'object') jsonSchema.additionalProperties = true
    },
  })
  return plain
}

/** Models that must fill in every argument send null or "" for the ones they do not want. */
export function withoutBlanks(input: JsonObject, kept: readonly unknown[]): JsonObject {
  const isAbsent = (key: string, value: unknown): boolean => value === null || (isBlank(value) && !kept.includes(key))
  return Object.fromEntries(Object.entries(input).filter(([key, value]) => !isAbsent(key, value)))
}
